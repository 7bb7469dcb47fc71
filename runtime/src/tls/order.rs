//! Talks to an ACME authority, through the node's own HTTP client.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use gale_services::fetch::{AppFetch, Fetch, Options};
use http_body_util::{BodyExt, Full};
use instant_acme::{
    Account, AccountBuilder, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, HttpClient,
    Identifier, NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};

use crate::config::AcmeConfig;

const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(50));

struct Client(Arc<AppFetch>);

impl HttpClient for Client {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> BoxFuture<'static, Result<BytesResponse, instant_acme::Error>> {
        let (client, (head, body)) = (self.0.clone(), request.into_parts());
        Box::pin(async move {
            // Whole, so that its length is sent.
            let Ok(body) = body.collect().await;
            let body = Full::new(body.to_bytes()).map_err(Into::into).boxed_unsync();
            let response = client.send(http::Request::from_parts(head, body), Options::default()).await;
            response.map(BytesResponse::from).map_err(|error| instant_acme::Error::Other(error.into()))
        })
    }
}

/// Gives its credentials too.
pub async fn new_account(fetch: &Fetch, config: &AcmeConfig) -> Result<(Account, Vec<u8>)> {
    let contact = config.email.as_ref().map(|email| format!("mailto:{email}"));
    let contact = contact.as_deref();
    let wanted = NewAccount {
        contact: contact.as_slice(),
        terms_of_service_agreed: true,
        only_return_existing: false,
    };
    let (account, credentials) = builder(fetch).create(&wanted, config.directory.clone(), None).await?;
    Ok((account, serde_json::to_vec(&credentials)?))
}

pub async fn account(fetch: &Fetch, credentials: &[u8]) -> Result<Account> {
    Ok(builder(fetch).from_credentials(serde_json::from_slice(credentials)?).await?)
}

/// Gives a new key and its chain, in PEM.
pub async fn certificate(account: &Account, host: &str) -> Result<String> {
    let mut order = account.new_order(&NewOrder::new(&[Identifier::Dns(host.into())])).await?;
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status == AuthorizationStatus::Pending {
            let challenge = authorization.challenge(ChallengeType::Http01);
            challenge.context("the authority offers no HTTP-01 challenge")?.set_ready().await?;
        }
    }
    if order.poll_ready(&POLLING).await? != OrderStatus::Ready {
        let cause = cause_of_refusal(&mut order).await.unwrap_or("it gave no cause".into());
        bail!("the authority must reach --listen at http://{host}/, and did not: {cause}");
    }
    let key = order.finalize().await?;
    Ok(key + &order.poll_certificate(&POLLING).await?)
}

async fn cause_of_refusal(order: &mut Order) -> Option<String> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    let state = authorization.refresh().await.ok()?;
    state.challenges.iter().find_map(|challenge| challenge.error.as_ref()).map(ToString::to_string)
}

fn builder(fetch: &Fetch) -> AccountBuilder {
    Account::builder_with_http(Box::new(Client(fetch.for_node())))
}
