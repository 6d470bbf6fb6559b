//! The brain's client and its routes, against listeners that each test starts.

use super::*;
use crate::fixture::{OK, listen, reply, tls_server};

fn network(config: &str, variables: &[(&str, &str)]) -> Result<Network> {
    Network::new(&toml::from_str(config).unwrap(), &variables.iter().copied().collect())
}

#[test]
fn the_configuration_outranks_the_caller_and_no_proxy_exempts() {
    let route = |config, no_proxy, address: &str| {
        let network = network(config, &[("HTTPS_PROXY", "caller.test:1"), ("no_proxy", no_proxy)]).unwrap();
        let target = Target::of_request("CONNECT", "a.b.test:443").unwrap();
        network.routes.for_bee(&target, address.parse().unwrap()).unwrap().map(|to| to.url().to_string())
    };
    let callers = Some("http://caller.test:1/".to_owned());
    assert_eq!(route("", "other.test", "10.0.0.1"), callers);
    assert_eq!(route("no_proxy = []", "*", "10.0.0.1"), callers);
    assert_eq!(route("proxy = 'https://mine.test'", "", "10.0.0.1").unwrap(), "https://mine.test/");
    assert_eq!(route("proxy = ''", "", "10.0.0.1"), None);
    assert_eq!(route("", "", "127.0.0.2"), None);
    for no_proxy in ["*", "b.test", "x.test, *.b.test", "10.0.0.0/8"] {
        assert_eq!(route("", no_proxy, "10.0.0.1"), None, "{no_proxy}");
    }
}

#[test]
fn a_proxys_password_goes_to_the_redactor_and_into_no_error() {
    let secrets = network("proxy = 'me:p%40ss@proxy.test:1'", &[]).unwrap().secrets();
    let values: Vec<_> = secrets.iter().map(|(_, secret)| secret.expose()).collect();
    assert_eq!(values[..3], ["p%40ss", "p@ss", "me:p@ss"]);
    let unusable = network("", &[("ALL_PROXY", "socks5://me:hunter2@proxy.test:1")]).unwrap();
    assert_eq!(unusable.client().unwrap_err().message, "ALL_PROXY is not the URL of an HTTP or HTTPS proxy");
}

#[tokio::test]
async fn the_client_uses_the_proxy_except_for_loopback_and_follows_no_redirect() {
    let (proxy, proxy_port) = listen().await;
    let (origin, port) = listen().await;
    let url = format!("http://me:pw@127.0.0.2:{proxy_port}");
    let client = network("", &[("http_proxy", &url)]).unwrap().client().unwrap();
    let moved = "HTTP/1.1 302 Found\r\nLocation: /next\r\nContent-Length: 0\r\n\r\n";
    for (url, listener, start, authorized) in [
        ("http://model.test/".to_owned(), proxy, "GET http://model.test/ ", true),
        (format!("http://127.0.0.2:{port}/"), origin, "GET / ", false),
    ] {
        let served = async { reply(&mut listener.accept().await.unwrap().0, moved).await };
        let (response, head) = tokio::join!(client.get(url).send(), served);
        assert_eq!(response.unwrap().status(), 302);
        assert_eq!((head.starts_with(start), head.contains("Basic bWU6cHc=")), (true, authorized), "{head}");
    }
}

#[tokio::test]
async fn an_extra_authority_is_trusted_and_its_key_stays_behind() {
    let (acceptor, certificate, key) = tls_server();
    let (listener, port) = listen().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, key + &certificate).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(stream).await {
                reply(&mut stream, OK).await;
            }
        }
    });
    let path = file.path().to_str().unwrap();
    let url = format!("https://127.0.0.2:{port}/");
    for (network, roots) in [
        (network(&format!("ca_files = ['{path}']"), &[]), certificate.as_str()),
        (network("", &[("SSL_CERT_FILE", path)]), &certificate),
        (network("", &[("SSL_CERT_FILE", &format!("{path}.gone"))]), ""),
    ] {
        let network = network.unwrap();
        assert_eq!(network.extra_roots().unwrap(), roots.as_bytes());
        assert_eq!(network.client().unwrap().get(&url).send().await.is_ok(), !roots.is_empty());
    }
    assert!(network(&format!("ca_files = ['{path}.gone']"), &[]).unwrap().client().is_err());
    let through_tls = network(&format!("ca_files = ['{path}']\nproxy = '{url}'"), &[]).unwrap();
    let target = Target::of_request("CONNECT", &format!("a.test:{port}")).unwrap();
    assert!(through_tls.dial(&target, [127, 0, 0, 2].into()).await.is_ok());
}
