//! Maven and Gradle. Both fetch parts of a test runner only when it runs, so `setup` runs the tests once.

use skep_core::Result;

use super::folder::{Folder, at_home, pairs, setting};
use super::probe::Tool;
use super::recipe::{Recipe, captures};

const MAVEN: Tool = Tool::new("mvn", "mvn -B x:x:1:x");
const GRADLE: Tool = Tool::new("gradle", "true");
const SCRIPTS: [&str; 4] = ["settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle"];

pub fn read(folder: &Folder, recipe: &mut Recipe) -> Result<Option<&'static str>> {
    if folder.has("pom.xml") {
        maven(folder, recipe).map(|()| Some("Maven"))
    } else if SCRIPTS.iter().any(|name| folder.has(name)) {
        gradle(folder, recipe).map(|()| Some("Gradle"))
    } else {
        Ok(None)
    }
}

/// The text inside each such element.
fn elements<'t>(name: &str, xml: &'t str) -> Result<Vec<&'t str>> {
    captures(&format!(r"(?s)<{name}>\s*(.*?)\s*</{name}>"), xml)
}

fn without_comments(xml: &str) -> String {
    let mut parts = xml.split("<!--");
    parts.next().into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1))).collect()
}

/// What runs the build: the repository's wrapper, whose download is then needed, or the installed tool.
fn program(
    folder: &Folder,
    recipe: &mut Recipe,
    tool: Tool,
    wrapper: &str,
    properties: &str,
) -> Result<String> {
    if !folder.has(wrapper) || !folder.has(properties) {
        recipe.require(tool);
        return Ok(tool.program.to_owned());
    }
    let text = folder.read(properties)?.replace("\\:", ":");
    let urls = pairs(&text).filter(|(key, _)| ["distributionUrl", "wrapperUrl"].contains(key));
    recipe.hosts_of(&folder.name(properties), urls.map(|(_, url)| url));
    // A wrapper that was committed on Windows is not executable.
    Ok(format!("bash {wrapper}"))
}

fn maven(folder: &Folder, recipe: &mut Recipe) -> Result<()> {
    const OWN: &str = "your Maven settings";
    let pom = without_comments(&folder.read("pom.xml")?);
    for list in [elements("repositories", &pom)?, elements("pluginRepositories", &pom)?].concat() {
        recipe.hosts_of(&folder.name("pom.xml"), elements("url", list)?);
    }
    let mut mvn = program(folder, recipe, MAVEN, "mvnw", ".mvn/wrapper/maven-wrapper.properties")? + " -B";
    let own = without_comments(&setting(at_home(".m2/settings.xml")));
    let mut mirror = None;
    for one in elements("mirror", &own)? {
        let of = elements("mirrorOf", one)?.concat();
        let of = ["*", "external:*", "central"]
            .into_iter()
            .find(|wide| of.split(',').any(|it| it.trim() == *wide));
        if let (None, Some(of), Some(url)) = (&mirror, of, elements("url", one)?.first()) {
            mirror = recipe.mirror(OWN, url).map(|url| format!("<mirrorOf>{of}</mirrorOf><url>{url}</url>"));
        }
    }
    if let Some(mirror) = mirror {
        let settings =
            format!("<settings><mirrors><mirror><id>mirror</id>{mirror}</mirror></mirrors></settings>");
        recipe.write_at_home("mirror.xml", &[settings]);
        mvn += " -gs ~/mirror.xml";
        if own.contains("<password>") {
            recipe.needs_token(OWN);
        }
    } else {
        recipe.default_host(MAVEN);
    }
    recipe.set_up(folder, &format!("{mvn} --fail-never -Dmaven.test.failure.ignore test"));
    recipe.check(folder, &format!("{mvn} --offline test"));
    Ok(())
}

fn gradle(folder: &Folder, recipe: &mut Recipe) -> Result<()> {
    let gradle = program(folder, recipe, GRADLE, "gradlew", "gradle/wrapper/gradle-wrapper.properties")?;
    let mut uses_central = false;
    for name in SCRIPTS {
        let text = folder.read(name)?;
        let script =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let pattern =
            r#"\bmaven\s*(?:\(|\{[^{}]*?\b(?:url|setUrl))[\s=(]*(?:uri\s*\(|url\s*=)?\s*["']([^"'\n]+)"#;
        recipe.hosts_of(&folder.name(name), captures(pattern, &script)?);
        uses_central |= script.contains("mavenCentral");
    }
    if uses_central {
        recipe.default_host(MAVEN);
    }
    recipe.set_up(folder, &format!("{gradle} --no-daemon --continue check || true"));
    recipe.check(folder, &format!("{gradle} --no-daemon --offline check"));
    Ok(())
}
