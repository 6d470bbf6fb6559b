//! A connection to a brain. Each call to a remote one carries a token that is still good.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use skep_core::Error;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::transport::Channel;
use tower::{Service, ServiceExt};

use crate::login::Login;

#[derive(Clone)]
pub struct Line {
    pub channel: Channel,
    pub login: Option<Arc<Login>>,
}

impl Service<Request<Body>> for Line {
    type Response = Response<Body>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Status>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Self { channel, login } = self.clone();
        Box::pin(async move {
            if let Some(login) = login {
                let mut bearer = HeaderValue::from_str(&format!("Bearer {}", login.token().await?))
                    .map_err(|_| Error::usage("SKEP_TOKEN does not hold a token"))?;
                bearer.set_sensitive(true);
                request.headers_mut().insert(AUTHORIZATION, bearer);
            }
            channel.oneshot(request).await.map_err(|error| Status::from_error(error.into()))
        })
    }
}
