//! How a command gets a token for a remote brain: by device flow, refresh, or client credentials.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use openidconnect::core::{CoreDeviceAuthorizationResponse, CoreTokenResponse};
use openidconnect::{OAuth2TokenResponse, RefreshToken, Scope, TokenResponse};
use serde::{Deserialize, Serialize};
use skep_core::error::Context;
use skep_core::secret::Secret;
use skep_core::{Error, Result};
use url::Url;

use super::{ADVERT_PATH, Advert, Provider, Transport, trouble};

const LONGEST_WAIT: Duration = Duration::from_mins(15);
/// A token is renewed this long before it ends, or half way if it is short-lived.
const MARGIN_SECONDS: i64 = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub bearer: String,
    pub refresh: Option<String>,
    /// When to get another.
    pub due: Timestamp,
}

/// By this machine's clock, whatever the provider's says. A provider may backdate a token, or give
/// one out again, and then only `expires_in` tells what is left of it.
fn due(jwt: &str, expires_in: Option<Duration>) -> Option<Timestamp> {
    let claims: serde_json::Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
    let whole = claims["exp"].as_f64()? - claims["iat"].as_f64()?;
    let life = expires_in.map_or(whole, |left| left.as_secs_f64().min(whole)) as i64;
    Timestamp::from_second(Timestamp::now().as_second().checked_add(life - MARGIN_SECONDS.min(life / 2))?)
        .ok()
}

fn tokens(answer: &CoreTokenResponse, wants_id_token: bool) -> Result<Tokens> {
    let bearer = match wants_id_token {
        true => {
            answer.id_token().ok_or_else(|| Error::failed("the OIDC provider gave no ID token"))?.to_string()
        }
        false => answer.access_token().secret().clone(),
    };
    let due = due(&bearer, answer.expires_in()).ok_or_else(|| {
        Error::failed("the OIDC provider's access token is not a JWT")
            .hint("the brain's admin can ask for one with oidc.parameters, or take ID tokens by removing oidc.audience")
    })?;
    Ok(Tokens { bearer, refresh: answer.refresh_token().map(|token| token.secret().clone()), due })
}

impl Advert {
    pub async fn of(server: &Url, http: &reqwest::Client) -> Result<Self> {
        let step = format!("ask {server} how to sign in");
        let request = http::Request::get(server.join(ADVERT_PATH).context(&step)?.as_str()).body(Vec::new());
        let answer = Transport(http.clone()).send(request.context(&step)?).await.context(&step)?;
        match answer.status().as_u16() {
            200 => serde_json::from_slice(answer.body()).context(&step),
            404 => Err(Error::usage(format!("{server} has no OIDC provider"))
                .hint("set SKEP_TOKEN to a token from its admin's `skep token create`")),
            other => Err(format!("HTTP {other}")).context(&step),
        }
    }

    pub fn issuer(&self) -> &str {
        &self.authorization_servers[0]
    }

    fn scopes_but(&self, left_out: &'static [&str]) -> impl Iterator<Item = Scope> {
        let scopes = self.scopes_supported.iter().filter(|scope| !left_out.contains(&scope.as_str()));
        scopes.cloned().map(Scope::new)
    }

    /// `show` gets the page to visit and the code to enter there. Both are the provider's words.
    pub async fn by_device(&self, http: &reqwest::Client, show: impl FnOnce(&str, &str)) -> Result<Tokens> {
        let provider = Provider::discover(self.issuer(), http.clone()).await?;
        let endpoint = provider.metadata.additional_metadata().device_authorization_endpoint.clone();
        let endpoint = endpoint.ok_or_else(|| {
            Error::failed("the OIDC provider has no device flow").hint("use a token from `skep token create`")
        })?;
        let client = provider.client(&self.skep_client_id, None)?.set_device_authorization_url(endpoint);
        let request = client.exchange_device_code().add_scopes(self.scopes_but(&["openid"]));
        let request =
            self.skep_parameters.iter().fold(request, |it, (name, value)| it.add_extra_param(name, value));
        let code: CoreDeviceAuthorizationResponse = request
            .request_async(&provider.transport)
            .await
            .map_err(|cause| trouble("begin to sign in", &cause))?;
        let page = code.verification_uri_complete().map_or(&**code.verification_uri(), |page| page.secret());
        show(page, code.user_code().secret());
        let patience = Some(code.expires_in().min(LONGEST_WAIT));
        let answer = client.exchange_device_access_token(&code).request_async(
            &provider.transport,
            tokio::time::sleep,
            patience,
        );
        tokens(&answer.await.map_err(|cause| trouble("sign in", &cause))?, self.skep_takes_id_token)
    }

    pub async fn by_refresh(&self, http: &reqwest::Client, refresh: &str) -> Result<Tokens> {
        let provider = Provider::discover(self.issuer(), http.clone()).await?;
        let client = provider.client(&self.skep_client_id, None)?;
        let token = RefreshToken::new(refresh.to_owned());
        let answer = client.exchange_refresh_token(&token).request_async(&provider.transport).await;
        let answer =
            answer.map_err(|cause| trouble("renew your sign-in", &cause).hint("run `skep login`"))?;
        let new = tokens(&answer, self.skep_takes_id_token)?;
        Ok(Tokens { refresh: new.refresh.or(Some(refresh.to_owned())), ..new })
    }

    pub async fn by_credentials(&self, http: &reqwest::Client, id: &str, secret: Secret) -> Result<Tokens> {
        if self.skep_takes_id_token {
            return Err(Error::usage("this brain takes only ID tokens, which client credentials don't give")
                .hint("its admin can set oidc.audience, or make a token with `skep token create`"));
        }
        let provider = Provider::discover(self.issuer(), http.clone()).await?;
        let client = provider.client(id, Some(secret))?;
        let of_people = &["openid", "email", "profile", "groups", "offline_access"];
        let request = client.exchange_client_credentials().add_scopes(self.scopes_but(of_people));
        let request =
            self.skep_parameters.iter().fold(request, |it, (name, value)| it.add_extra_param(name, value));
        let answer = request.request_async(&provider.transport).await;
        tokens(&answer.map_err(|cause| trouble("sign in with SKEP_CLIENT_ID", &cause))?, false)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_backdated_token_is_renewed_before_it_expires() {
        let now = Timestamp::now().as_second();
        let claims = URL_SAFE_NO_PAD.encode(json!({ "iat": now - 300, "exp": now + 3600 }).to_string());
        let answer =
            json!({ "access_token": format!("e30.{claims}.x"), "token_type": "Bearer", "expires_in": 3600 });
        let due = tokens(&serde_json::from_value(answer).unwrap(), false).unwrap().due.as_second();
        assert!((now + 3500..now + 3600).contains(&due), "{}", due - now);
    }
}
