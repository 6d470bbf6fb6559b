//! The built-in runner's own four tools.

use super::{CHAT, MESSAGES, file, following, last_results, run};

/// Runs each line on both APIs, and compares what the model is told. Returns the file `out`.
fn told(steps: &[(&str, &str)]) -> String {
    let (lines, expected): (Vec<_>, Vec<_>) = steps.iter().copied().unzip();
    let (world, model) = following(&lines);
    let [first, second] = [MESSAGES, CHAT].map(|name| {
        let mission = run(&world, name, &[]).exits(0).json();
        assert_eq!(last_results(&model), expected, "{name}");
        file(&world, &mission, "out")
    });
    assert_eq!(first, second);
    first
}

#[test]
fn it_writes_reads_and_edits_files() {
    let out = told(&[
        (r#"tool write {"path": "a/b/c", "content": "one\ntwo\ntwo\n"}"#, "Wrote 12 bytes."),
        (r#"tool read {"path": "/workspace/a/b/c"}"#, "one\ntwo\ntwo\n"),
        (
            r#"tool read {"path": "a/b/c", "first_line": "2", "lines": 1}"#,
            "two\n[The file has 3 lines. Read on with first_line 3.]",
        ),
        (r#"tool edit {"path": "a/b/c", "old": "one", "new": "é"}"#, "Replaced 1."),
        (
            r#"tool edit {"path": "a/b/c", "old": "two", "new": "2"}"#,
            "Error: `old` is in a/b/c 2 times: add the lines around it, or set `all`",
        ),
        (r#"tool edit {"path": "a/b/c", "old": "two", "new": "2", "all": true}"#, "Replaced 2."),
        (r"printf 'x\r\ny\r\n' > dos", "(no output)"),
        (r#"tool edit {"path": "dos", "old": "x\ny", "new": "y\nx"}"#, "Replaced 1."),
        ("cat dos a/b/c > out", "(no output)"),
    ]);
    assert_eq!(out, "y\r\nx\r\né\n2\n2");
}

#[test]
fn a_file_that_a_tool_cannot_use_is_explained() {
    let out = told(&[
        (
            r"echo one > out; mkfifo /tmp/pipe; printf '\377' > /tmp/binary; truncate -s 17M /tmp/big",
            "(no output)",
        ),
        (
            r#"tool read {"path": "absent"}"#,
            "Error: could not read absent: No such file or directory (os error 2)",
        ),
        (r#"tool read {"path": "/tmp/pipe"}"#, "Error: could not read /tmp/pipe: it is not a regular file"),
        (r#"tool read {"path": "/tmp/binary"}"#, "Error: /tmp/binary is not UTF-8 text: use the shell"),
        (r#"tool read {"path": "/tmp/big"}"#, "Error: /tmp/big is over 16 MiB: use the shell"),
        (r#"tool read {"path": "out", "first_line": 2}"#, "Error: out has only 1 lines"),
        (
            r#"tool read {"path": "out", "lines": -1}"#,
            "Error: the argument `lines` must be a whole number above 0",
        ),
        (
            r#"tool write {"path": "/tmp/pipe", "content": ""}"#,
            "Error: could not write /tmp/pipe: it is not a regular file",
        ),
        (
            r#"tool edit {"path": "out", "old": "", "new": "x"}"#,
            "Error: `old` is empty: use `write` for a whole file",
        ),
        (
            r#"tool edit {"path": "out", "old": "two", "new": "x"}"#,
            "Error: `old` is not in out: read the file, and copy the text exactly",
        ),
    ]);
    assert_eq!(out, "one");
}

#[test]
fn the_shell_gives_both_streams_and_the_status() {
    let out = told(&[
        ("cat; echo a; echo b >&2; echo c; pwd > out", "a\nb\nc\n"),
        ("echo lost; exit 3", "Error: the command exited with status 3\nlost\n"),
        ("kill -9 0", "Error: the command exited with status 137\n"),
    ]);
    assert_eq!(out, "/workspace");
}

#[test]
fn a_background_process_holds_up_no_call_and_lives_on() {
    let server =
        "mkfifo /tmp/in /tmp/out; { read -r word < /tmp/in; seq 500000 && echo $word > /tmp/out; } & echo up";
    assert_eq!(
        told(&[(server, "up\n"), ("echo alive > /tmp/in; cat /tmp/out > out", "(no output)")]),
        "alive"
    );
}
