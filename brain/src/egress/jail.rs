//! The variables and files that point a jail's tools at the proxy.

use skep_proto::PROXY_ADDRESS;

/// The jail's own loopback. Any other address, even 127.0.0.2, is the brain's to reach.
const DIRECT: &str = "localhost,127.0.0.1,::1";
const DIRECT_FOR_JAVA: &str = "localhost|127.0.0.1|[::1]";

pub fn jail_variables() -> Vec<(String, String)> {
    let url = format!("http://{PROXY_ADDRESS}");
    let (host, port) = (PROXY_ADDRESS.ip(), PROXY_ADDRESS.port());
    let java =
        ["http", "https"].map(|scheme| format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
    let java = format!("{} -Dhttp.nonProxyHosts={DIRECT_FOR_JAVA}", java.join(" "));
    [
        // curl reads only the lower-case `http_proxy`, and some tools only the upper case.
        ("http_proxy", url.as_str()),
        ("HTTP_PROXY", &url),
        ("https_proxy", &url),
        ("HTTPS_PROXY", &url),
        ("no_proxy", DIRECT),
        ("NO_PROXY", DIRECT),
        // Without it, Node's `fetch` ignores the variables above.
        ("NODE_USE_ENV_PROXY", "1"),
        // Yarn 2 and later read only their own.
        ("YARN_HTTP_PROXY", &url),
        ("YARN_HTTPS_PROXY", &url),
        // Every JVM reads this, Gradle's daemon and wrapper too.
        ("JAVA_TOOL_OPTIONS", &java),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
    .into()
}

/// Each file's path under the jail's home, and its text.
pub fn jail_home_files() -> Vec<(String, String)> {
    // Maven's resolver takes proxies from its settings, not from the JVM.
    let maven = format!(
        include_str!("maven-settings.xml"),
        host = PROXY_ADDRESS.ip(),
        port = PROXY_ADDRESS.port(),
        direct = DIRECT_FOR_JAVA,
    );
    vec![(".m2/settings.xml".to_owned(), maven)]
}
