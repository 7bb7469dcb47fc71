//! Requests that come from the node's own services: mail, tasks, cron, and calls between apps.

use futures_util::future::BoxFuture;
use gale_entities::OwnerId;
use gale_services::local_apps::{Caller, LocalApps, Stream};
use gale_services::{Code, Result};
use http::{Request, Response, Uri};
use http_body_util::BodyExt;

use super::{Client, FrontEnd, IncomingBody};
use crate::apps::DEFAULT_SERVICE;

impl LocalApps for FrontEnd {
    fn serves(&self, url: &Uri) -> bool {
        let (addresses, host) = (&self.platform.addresses, url.host().unwrap_or_default());
        addresses.has_port_of(url)
            && self.platform.version_at(host).is_some()
            && addresses.is_under_domain(host)
    }

    fn url_of(&self, app: &str, owner: OwnerId, target: Option<&str>) -> Option<String> {
        let routes = self.platform.apps.get(app).filter(|routes| routes.app.owner == owner)?;
        // A version of the default service has a host name like a service's.
        let label = target.unwrap_or(DEFAULT_SERVICE).replace('.', "-dot-");
        Some(self.platform.addresses.url(&routes.app.id, &label, None))
    }

    fn mail_receiver<'a>(&'a self, domain: &'a str) -> BoxFuture<'a, Result<(String, OwnerId)>> {
        Box::pin(async move {
            let addresses = &self.platform.addresses;
            let is_its_own = |app: &str| match addresses.is_development() {
                true => addresses.is_under_domain(domain),
                false => addresses.host(app) == domain,
            };
            let version = self.platform.version_at(domain).filter(|version| is_its_own(&version.app.id));
            let version = version.ok_or_else(|| Code::NotAllowed.because("No app here has that domain"))?;
            let loaded = version
                .load(&self.platform)
                .await
                .map_err(|error| Code::Unavailable.because(error.to_string()))?;
            match loaded.manifest.receives_mail {
                true => Ok((version.app.id.clone(), version.app.owner)),
                false => Err(Code::NotAllowed.because("The app's app.yaml lacks `inbound_services: [mail]`")),
            }
        })
    }

    fn call(&self, request: Request<Stream>, caller: Caller) -> BoxFuture<'_, Response<Stream>> {
        Box::pin(async move {
            self.answer(&Client::internal(caller), request.map(IncomingBody::Internal))
                .await
                .map(BodyExt::boxed_unsync)
        })
    }
}
