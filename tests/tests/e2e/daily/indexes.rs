//! Installing from a password-protected index, whose password no bee sees.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConnection, StreamOwned};
use skep_tests::stub::{OUTSIDE, Request, Stub, respond};
use skep_tests::{Ran, World, tool};

use crate::egress::site::{TRUST, tls_config};
use crate::egress::tools::{PUBLISH_TARBALL, PUBLISH_WHEEL};
use crate::mission::fixture::{assert_holds, file};

const PASSWORD: &str = "made-up-index-password";

fn basic() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("ci:{PASSWORD}")))
}

/// It serves the world's `site` folder under `/team`, and takes uploads, for whoever has the password.
struct Index {
    world: World,
    stub: Stub,
    url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

fn serve(folder: &Path, seen: &Mutex<Vec<Request>>, stream: &mut (impl Read + Write)) -> io::Result<()> {
    let request = Request::read(stream)?;
    let given = request.header("authorization").map(str::to_owned);
    let target = request.target().to_owned();
    let path = folder.join(target.trim_start_matches("/team/"));
    let content = fs::read(&path).or_else(|_| fs::read(path.join("index.html")));
    seen.lock().unwrap().push(request);
    match content {
        _ if given != Some(basic()) => respond(stream, "401 Unauthorized", b"Who are you?"),
        _ if target == "/team/echo" => {
            let head = format!("200 {PASSWORD}\r\nSet-Cookie: session=1\r\nLocation: /{PASSWORD}");
            respond(stream, &head, format!("You sent {}, or {PASSWORD}", basic()).as_bytes())
        }
        Ok(content) => respond(stream, "200 OK\r\nContent-Type: text/html", &content),
        Err(_) => respond(stream, "404 Not Found", b""),
    }
}

impl Index {
    fn start(scheme: &'static str, settings: &str) -> Self {
        let mut world = World::new();
        let seen = Arc::<Mutex<Vec<Request>>>::default();
        let folder = world.path("site");
        let tls = tls_config(&world.path("ca.pem"));
        let log = Arc::clone(&seen);
        let stub = Stub::start(move |mut socket| match scheme {
            "http" => serve(&folder, &log, &mut socket),
            _ => serve(
                &folder,
                &log,
                &mut StreamOwned::new(ServerConnection::new(Arc::clone(&tls)).unwrap(), socket),
            ),
        });
        let url = format!("{scheme}://{}/team", stub.address);
        world.sh(&format!(
            "mkdir ../site; cd ../site; echo welcome > page; SITE={url}\n{PUBLISH_WHEEL}\n{PUBLISH_TARBALL}"
        ));
        world.set("INDEX_PASSWORD", PASSWORD);
        world.put_first_on_path(&tool("agents/node_modules/.bin"));
        let index = format!("[indexes.team]\nurl = '{url}/'\ntoken_env = 'INDEX_PASSWORD'\n{settings}");
        world.configure(&format!("[egress]\nprivate = ['{OUTSIDE}']\n{TRUST}\n{index}"));
        Self { world, stub, url, seen }
    }

    /// In the script, `$SITE` is the index's URL.
    fn jail(&self, script: &str) -> Ran {
        let script = format!("SITE={}\n{script}", self.url);
        self.world.skep(&["jail", "--allow", &self.url, "--", "bash", "-ec", &script])
    }

    fn heads(&self) -> Vec<String> {
        self.seen.lock().unwrap().drain(..).map(|request| request.head.to_lowercase()).collect()
    }
}

#[test]
fn npm_and_pip_install_from_a_protected_index_and_the_password_is_nowhere_in_the_jail() {
    let index = Index::start("https", "user = 'ci'");
    index.world.commit("printf 'node_modules\\nlib\\n' > .gitignore");
    let url = &index.url;
    let setup = format!(
        "npm install --no-save --registry {url}/ --fetch-retries 0 --no-update-notifier greeting@1.0.0 && \
         python3 -m pip install -q --disable-pip-version-check --index-url {url}/simple --target lib greeting"
    );
    let script = format!(
        "cat node_modules/greeting/page > new; python3 lib/greeting.py >> new
        curl -s {url}/page || echo shut >> new
        grep -rlsD skip -e {}\"\"{} -e {}\"\"{} /proc/*/environ ~ /skep/ca.pem /tmp . >> new || true",
        &PASSWORD[..5],
        &PASSWORD[5..],
        &basic()[6..10],
        &basic()[10..]
    );
    let mission = index.world.run(&["--setup", &setup, "--allow-setup", url], &script).exits(0).json();
    assert_eq!(file(&index.world, &mission, "new"), "welcome\nwelcome\nshut");
    assert_eq!(index.world.sh(&format!("grep -rlD skip {PASSWORD} \"$SKEP_HOME\" || true")), "");
}

#[test]
fn an_upload_to_an_index_is_refused_and_never_reaches_it() {
    let index = Index::start("https", "user = 'ci'");
    let publish = r#"echo '{"name": "mine", "version": "1.0.0"}' > package.json
        npm publish --registry $SITE/ --${SITE#https:}/:_authToken=any --fetch-retries 0 --no-update-notifier"#;
    index.jail(publish).exits(1).says("403").says("the index team is read-only");
    for flags in ["-X POST -d new", "-X DELETE", "-X GET -d new"] {
        index.jail(&format!("curl -s {flags} $SITE/page")).says("the index team is read-only");
    }
    assert!(index.heads().iter().all(|head| head.starts_with("get /team/mine ")));
    assert_holds(&index.world.skep(&["audit", "list"]).stdout, "egress.refused");
    index.jail("curl -sfI $SITE/page").exits(0).says("content-length: 8");
}

#[test]
fn only_a_request_under_the_indexs_url_gets_its_token() {
    for scheme in ["http", "https"] {
        let index = Index::start(scheme, "user = 'ci'");
        let outside = [
            "s/page",
            "/../page",
            "/%2e%2E/page",
            "/a%2f..%2f..%2fpage",
            "/..;/page",
            "/%252e%252e/a",
            "/a%5c..",
        ];
        let script = outside.map(|rest| format!("curl -s --path-as-is \"${{SITE}}{rest}\"\n")).concat();
        assert_eq!(index.jail(&script).exits(0).stdout, "Who are you?".repeat(outside.len()));
        assert!(index.heads().iter().all(|head| !head.contains("authorization")));

        let headers =
            "-H 'X-HTTP-Method-Override: PUT' -H 'Host: other.test' -H 'Range: bytes=0-3' -u other:user";
        index
            .jail(&format!("curl -s {headers} $SITE/page; curl -s $SITE/@team%2fname"))
            .exits(0)
            .says("welcome");
        for head in index.heads() {
            assert_holds(&head, &basic().to_lowercase());
            assert!(!["override", "other.test", "range"].iter().any(|word| head.contains(word)), "{head}");
        }
    }
}

#[test]
fn a_token_never_shares_a_connection_with_a_request_that_the_bee_wrote_freely() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let mut world = World::new();
    let stub = Stub::start(move |mut socket| {
        for place in 1.. {
            let request = Request::read(&mut socket)?;
            let has_token = request.header("authorization").is_some();
            log.lock().unwrap().push(format!("{} {place} {has_token}", request.target()));
            socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        }
        Ok(())
    });
    let site = format!("http://{}", stub.address);
    world.set("INDEX_PASSWORD", PASSWORD);
    world.configure(&format!(
        "[egress]\nprivate = ['{OUTSIDE}']\n[indexes.team]\nurl = '{site}/team'\ntoken_env = 'INDEX_PASSWORD'"
    ));
    let script =
        format!("curl -s -X GET -d unread {site}/open --next {site}/team/a {site}/team/b {site}/open");
    world.skep(&["jail", "--allow", &site, "--", "sh", "-c", &script]).exits(0);
    assert_eq!(*seen.lock().unwrap(), ["/open 1 false", "/team/a 1 true", "/team/b 2 true", "/open 1 false"]);
}

#[test]
fn an_index_that_echoes_its_token_does_not_give_it_to_the_bee() {
    let index = Index::start("https", "user = 'ci'");
    // Reversed, so that no later redaction can hide it.
    let reversed = index.jail("curl -si $SITE/echo | rev").exits(0).stdout;
    let answer: String = reversed.chars().rev().collect();
    assert_holds(&answer, "or [redacted]");
    assert!(![PASSWORD, &basic()[12..30], "session"].iter().any(|it| answer.contains(it)), "{answer}");
}

#[test]
fn the_token_goes_only_to_a_host_that_proves_its_name_and_each_mission_has_its_own_authority() {
    let index = Index::start("https", "user = 'ci'");
    let authority = || index.jail("tail -n 5 $SSL_CERT_FILE").exits(0).stdout;
    assert_ne!(authority(), authority());
    index.jail("curl -s ${SITE/https/http}/page; curl -sp ${SITE/https/http}/page || true");
    assert!(index.heads().is_empty());

    tls_config(&index.world.path("ca.pem"));
    index.jail("curl -s $SITE/page").says("could not speak TLS").says("certificate");
    assert!(index.heads().is_empty() && index.stub.connections() > 0);
}

#[test]
fn a_token_is_a_bearer_token_unless_a_header_is_named() {
    for (settings, line) in [("", "authorization: bearer "), ("header = 'Private-Token'", "private-token: ")]
    {
        let index = Index::start("http", settings);
        index.jail("curl -s $SITE/page");
        assert_holds(&index.heads()[0], &format!("{line}{PASSWORD}\r\n"));
    }
}

#[test]
fn a_missing_token_or_a_wrong_table_is_named_before_anything_runs() {
    let mut index = Index::start("https", "");
    index.world.variables.remove("INDEX_PASSWORD");
    assert_ne!(index.world.run(&["--allow", &index.url], "touch new").says("export INDEX_PASSWORD").code, 0);
    index.world.run(&[], "touch new").exits(0);
    for (table, why) in [
        ("url = 'https://me:hidden@a.test/'\ntoken_env = 'A'", "may not hold a user or a password"),
        ("url = 'a.test'\ntoken_env = 'A'", "not an http or https URL"),
        ("url = 'https://a.test'", "indexes.team needs one of"),
        ("url = 'https://a.test'\ntoken_env = 'hidden-1'", "the name of a variable"),
    ] {
        index.world.configure(&format!("[indexes.team]\n{table}"));
        assert!(!index.world.run(&[], "true").exits(2).says(why).stderr.contains("hidden"));
    }
}
