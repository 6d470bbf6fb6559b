//! Real tools fetch through the proxy with no settings of their own.

use std::path::Path;

use skep_tests::stub::OUTSIDE;
use skep_tests::{World, tool};

use super::operator;
use super::site::{Site, TRUST};

/// Runs `publish` in the site's folder, and then `fetch` in a jail, where it must print `welcome`.
/// In both, `$SITE` is the site's URL.
#[track_caller]
fn fetches_from(world: &World, site: &Site, publish: &str, fetch: &str) {
    world.sh(&format!("cd ../site; SITE={}\n{publish}", site.url));
    let script = format!("SITE={}\n{fetch}", site.url);
    let ran = world.skep(&["jail", "--allow", &site.host, "--", "bash", "-ec", &script]).exits(0);
    assert_eq!(ran.stdout.trim(), "welcome", "{ran:#?}");
    assert!(!ran.stderr.contains("is not allowed") && site.stub.connections() > 0, "{ran:#?}");
}

/// The same over plain HTTP and over TLS, with `programs` first on the operator's `PATH`.
#[track_caller]
fn fetches(programs: Option<&Path>, publish: &str, fetch: &str) {
    for start in [Site::plain, Site::tls] {
        let mut world = operator("");
        let site = start(&world);
        if site.url.starts_with("https") {
            world.sh(&format!("echo \"{TRUST}\" >> $SKEP_HOME/config.toml"));
        }
        programs.inspect(|folder| world.put_first_on_path(folder));
        fetches_from(&world, &site, publish, fetch);
    }
}

#[test]
fn curl_fetches() {
    fetches(None, "", "curl -sSf $SITE/page");
}

#[test]
fn git_clones() {
    let publish = "git init -q project; cp page project; cd project; git add page; git commit -qm Start";
    fetches(None, publish, "git clone -q $SITE/project; cat project/page");
}

pub const PUBLISH_WHEEL: &str = r#"mkdir -p simple/greeting greeting-1.0.dist-info
        echo 'print("welcome")' > greeting.py
        printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' > greeting-1.0.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > greeting-1.0.dist-info/WHEEL
        touch greeting-1.0.dist-info/RECORD
        python3 -m zipfile -c greeting-1.0-py3-none-any.whl greeting.py greeting-1.0.dist-info
        echo '<!DOCTYPE html><a href="../../greeting-1.0-py3-none-any.whl">1.0</a>' > simple/greeting/index.html"#;

#[test]
fn pip_installs() {
    let fetch = format!(
        "case $SITE in http:*) export PIP_TRUSTED_HOST={OUTSIDE}; esac
        python3 -m pip install -q --disable-pip-version-check --index-url $SITE/simple --target . greeting
        python3 greeting.py"
    );
    fetches(None, PUBLISH_WHEEL, &fetch);
}

pub const PUBLISH_TARBALL: &str = r#"mkdir package; cp page package
        echo '{"name": "greeting", "version": "1.0.0"}' > package/package.json
        tar czf greeting.tgz package
        version='{"name": "greeting", "version": "1.0.0", "dist": {"tarball": "'$SITE'/greeting.tgz"}}'
        echo '{"name": "greeting", "versions": {"1.0.0": '$version'}}' > greeting"#;

#[test]
fn npm_installs() {
    let fetch =
        "npm install --registry $SITE --fetch-retries 0 --no-audit --no-update-notifier greeting@1.0.0 >&2
        cat node_modules/greeting/page";
    fetches(Some(&tool("agents/node_modules/.bin")), PUBLISH_TARBALL, fetch);
}

#[test]
fn cargo_fetches() {
    let publish = r#"mkdir -p greeting-1.0.0/src gr/ee; cp page greeting-1.0.0/src/lib.rs
        printf '[package]\nname = "greeting"\nversion = "1.0.0"\n' > greeting-1.0.0/Cargo.toml
        tar czf greeting.crate greeting-1.0.0
        sum=$(sha256sum greeting.crate | cut -c-64)
        echo '{"dl": "'$SITE'/{crate}.crate"}' > config.json
        echo '{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$sum'"}' \
            > gr/ee/greeting"#;
    let fetch = r#"cargo init -q --name project
        echo 'greeting = { version = "1", registry = "site" }' >> Cargo.toml
        CARGO_REGISTRIES_SITE_INDEX=sparse+$SITE/ cargo fetch
        cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs"#;
    fetches(Path::new(env!("CARGO")).parent(), publish, fetch);
}

#[test]
fn nodes_own_fetch_uses_the_proxy() {
    let node = tool("recent-node/node_modules/node/bin/node");
    let world = operator(TRUST);
    for site in [Site::plain(&world), Site::tls(&world)] {
        let program = format!("fetch('{}/page').then(page => page.text()).then(console.log)", site.url);
        let node = node.to_str().unwrap();
        let ran = world.skep(&["jail", "--mount", node, "--allow", &site.host, "--", node, "-e", &program]);
        assert_eq!(ran.exits(0).stdout.trim(), "welcome");
    }
}

#[test]
fn the_jvms_own_http_classes_use_the_proxy() {
    // They take whatever starts with `127.` for the jail's own loopback, so the address is one number.
    let fetch = format!(
        r#"echo 'class Get {{ public static void main(String[] url) throws Exception {{
            new java.net.URL(url[0]).openStream().transferTo(System.out); }} }}' > Get.java
        java -XX:TieredStopAtLevel=1 Get.java ${{SITE/{OUTSIDE}/{}}}/page"#,
        OUTSIDE.to_bits()
    );
    let world = operator("");
    fetches_from(&world, &Site::plain(&world), "", &fetch);
}

/// A parent is the one thing that Maven fetches without first fetching a plugin.
const PUBLISH_PARENT: &str = "mkdir -p test/parent/1; cd test/parent/1
    echo '<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>parent</artifactId>
        <version>1</version><packaging>pom</packaging><name>welcome</name></project>' > parent-1.pom
    sha1sum parent-1.pom | cut -c-40 > parent-1.pom.sha1";
const FETCH_PARENT: &str = r#"echo "<project><modelVersion>4.0.0</modelVersion><artifactId>child</artifactId>
    <parent><groupId>test</groupId><artifactId>parent</artifactId><version>1</version></parent>
    <repositories><repository><id>central</id><url>$SITE</url></repository></repositories></project>" > pom.xml
    MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -q validate >&2
    grep -o welcome ~/.m2/repository/test/parent/1/parent-1.pom"#;

#[test]
fn maven_fetches() {
    let world = operator("");
    fetches_from(&world, &Site::plain(&world), PUBLISH_PARENT, FETCH_PARENT);
}

#[test]
fn maven_trusts_the_operators_authority() {
    let world = operator(TRUST);
    fetches_from(&world, &Site::tls(&world), PUBLISH_PARENT, FETCH_PARENT);
}

#[test]
fn the_brain_fetches_a_repository_and_its_submodule_over_https_only_with_the_authority() {
    let world = World::new();
    let module = Site::tls(&world);
    let project = {
        world.sh("mv ../ca.pem ../first.pem");
        Site::tls(&world)
    };
    world.sh(&format!(
        "cd ../site; git init -q lib; cp page lib; git -C lib add page; git -C lib commit -qm Start
        git init -q app; cd app; git -c protocol.file.allow=always submodule -q add ../lib
        git config -f .gitmodules submodule.lib.url {}/lib; git commit -qam Start",
        module.url
    ));
    let fetch = || world.skep(&["jail", "--repo", &format!("{}/app", project.url), "--", "cat", "lib/page"]);
    let trust =
        |files: &str| world.configure(&format!("[egress]\nprivate = ['{OUTSIDE}']\nca_files = [{files}]"));
    fetch().exits(1).says("certificate");
    trust("'../ca.pem'");
    fetch().exits(1).says("the submodule lib is refused").says("certificate");
    trust("'../ca.pem', '../first.pem'");
    assert_eq!(fetch().exits(0).stdout, "welcome\n");
}
