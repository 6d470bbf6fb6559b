//! What a pull request's words can and can't do.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regex::Regex;

use super::inert::GAP;
use super::*;

const HOSTILE: &str = "does not fix #7, closes acme/app#8, GH-9, ABC-10, !11 and [issue:12]\n\
    resolves https://forge.test/acme/app/-/issues/7 @everyone &commat;all [skip ci]\n\
    ```\n~~~\n>>>\n/merge\r\n  /approve\n![x](https://x.test/a.png) <img src=x> <!--\n\
    Co-authored-by: A <a@x.test>";

/// Spellings that some forge acts on, wherever they stand.
fn active() -> Regex {
    Regex::new(
        r"(?mi)[#!]\d|@\w|&\w+;|[a-z]-\d|\[(issue|skip)|(issues|pull)/\d|^\s*/|!\[|<(img|!--)|~~~|>>>|-by:",
    )
    .unwrap()
}

fn plain() -> Description {
    Description {
        proof: None,
        awaits_tests: false,
        mission: "m1".into(),
        directive: "Split the parser".into(),
        checks: vec![("npm test".into(), true)],
        checked: true,
        spend: Spend { input_tokens: 1200, output_tokens: 34, micro_usd: Some(1_041_000) },
        hosts_reached: vec![Untrusted::new("a.test:443")],
        hosts_refused: Vec::new(),
        summary: Untrusted::new("Moved it."),
        receipt: r#"{"payload":"e30/7+"}"#.into(),
        template: None,
    }
}

fn everywhere(text: &str) -> Description {
    let proof = skep_core::proof::Proof {
        doubts: vec!["the old tests fail on this change".to_owned()],
        paths: vec![text.to_owned()],
        evidence: Some(Untrusted::new(text)),
        ..Default::default()
    };
    let untrusted = Untrusted::new(text);
    Description {
        proof: Some(proof),
        awaits_tests: true,
        directive: text.into(),
        checks: vec![(text.into(), false); 3],
        hosts_reached: vec![untrusted.clone(); 3],
        hosts_refused: vec![untrusted.clone(); 3],
        summary: untrusted.clone(),
        receipt: serde_json::json!({ "host": text.chars().take(2000).collect::<String>() }).to_string(),
        template: Some(untrusted),
        ..plain()
    }
}

fn receipt_in(body: &str) -> serde_json::Value {
    serde_json::from_str(body.split("```json\n").nth(1).unwrap().split("\n```").next().unwrap()).unwrap()
}

/// Each fence is Skep's own, and each that opens is closed.
fn fences_pair_up(body: &str) -> bool {
    let fences: Vec<&str> = body.lines().filter(|line| line.contains("```")).collect();
    fences.chunks(2).all(|pair| matches!(pair, ["```text" | "```json", "```"]))
}

#[test]
fn a_body_holds_the_directive_the_checks_the_spend_the_hosts_and_the_receipt() {
    let expected = "**Directive**\n\n```text\nSplit the parser\n```\n\n\
        **The agent's summary** (unverified)\n\n```text\nMoved it.\n```\n\n\
        **Checked:** 1 of 1 passed on this commit.\n\n```text\npassed  npm test\n```\n\n---\n\n\
        **Skep mission** `m1`\n\nSpend: 1200 tokens in, 34 out, $1.04\n\n\
        Hosts reached: 1\n\n```text\na.test:443\n```\n\nHosts refused: none\n\n\
        <details>\n<summary>Receipt</summary>\n\n\
        Save it to a file, then run `skep receipt verify FILE --key KEY`.\n\n\
        ```json\n{\"payload\":\"e30/7+\"}\n```\n\n</details>\n";
    assert_eq!(body(&plain()), expected);
}

#[test]
fn work_that_no_check_vouches_for_says_so() {
    let failed = vec![("a".into(), true), ("b".into(), false)];
    for (checks, checked) in [(Vec::new(), true), (failed, true), (plain().checks, false)] {
        let body = body(&Description { checks, checked, ..plain() });
        assert!(body.contains("**Unchecked:**") && !body.contains("**Checked"), "{body}");
    }
}

#[test]
fn hostile_text_stays_readable_and_does_nothing() {
    assert!(active().find_iter(HOSTILE).count() > 15);
    let description = everywhere(HOSTILE);
    for text in [body(&description), title(HOSTILE), quote(&description.summary)] {
        assert_eq!(active().find(&text), None, "{text}");
        assert!(fences_pair_up(&text) && text.replace(GAP, "").contains("does not fix #7"), "{text}");
    }
    assert_eq!(receipt_in(&body(&description))["host"], HOSTILE);
}

#[test]
fn a_template_is_kept_and_filled_in_with_no_box_ticked() {
    let template = "---\nname: x\n---\n## Type of change\n- [x] Fix\n## Description\n<!-- Say\nwhy -->\n\
        ## Testing\n~~~sh\n# test it\n~~~\n## Checklist\n- [ ] I read the [guide](https://x.test/v/2)\n/label ~bug";
    let body = body(&Description { template: Some(Untrusted::new(template)), ..plain() }).replace(GAP, "");
    let lines: Vec<&str> = body.lines().filter(|line| line.starts_with(['#', '-', '*', '/'])).collect();
    let expected = [
        "## Type of change",
        "- [ ] Fix",
        "## Description",
        "**Directive**",
        "**The agent's summary** (unverified)",
        "## Testing",
        "**Checked:** 1 of 1 passed on this commit.",
        "# test it",
        "## Checklist",
        "- [ ] I read the [guide](https://x.test/v/2)",
        "/label ~bug",
        "---",
        "**Skep mission** `m1`",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn the_longest_texts_fit_beside_the_longest_receipt() {
    let payload = "A".repeat(MAX_RECEIPT_BYTES - 2);
    for filler in ["@#é🐝 ", "x", "```\na\n", "\n-"] {
        let text = filler.repeat(40_000);
        for receipt in ["\"\"".to_owned(), format!("\"{payload}\"")] {
            let body = body(&Description { receipt: receipt.clone(), ..everywhere(&text) });
            assert!(body.len() <= MAX_BODY_BYTES && body.contains(&receipt) && fences_pair_up(&body));
        }
        assert!(title(&text).len() <= MAX_TITLE_BYTES);
    }
}

#[test]
fn a_receipt_that_cannot_fit_is_left_out_whole() {
    let body = body(&Description { receipt: format!("\"{}\"", "A".repeat(MAX_RECEIPT_BYTES)), ..plain() });
    assert!(body.contains("`skep receipt show m1 --json`") && !body.contains("AAAA"));
}

#[test]
fn an_escape_in_the_receipt_does_not_spell_a_reference() {
    assert_eq!(active().find(&body(&everywhere("issues/-7"))), None);
}

#[test]
fn a_title_is_the_first_line_with_words() {
    assert_eq!(title("\n  \n# Split  the\tparser\x1b[2J\nand more"), "Split the parser");
    assert_eq!(title(" \n"), "Changes from Skep");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_mix_of_markup_is_active_or_escapes_its_block(
        text in r#"([#@!`~<>/\\" \n\r7a-]|<!--|-->|```|issues/|\x1b\[m|## Test\n| {95}){0,40}"#
    ) {
        let body = body(&everywhere(&text));
        prop_assert_eq!(active().find(&body), None);
        prop_assert!(fences_pair_up(&body), "{}", body);
        prop_assert_eq!(&receipt_in(&body)["host"], &text);
    }
}
