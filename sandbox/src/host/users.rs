//! `gale:platform/users`. The front end has found the user before the request comes here.

use gale_services::users::{LOGIN_PATH, LOGOUT_PATH, url_with_destination};
use wasmtime::Result;

use super::Host;
use super::bindings::gale::platform::users as wit;

impl wit::Host for Host {
    fn current(&mut self) -> Result<Option<wit::User>> {
        Ok(self.user.as_deref().map(|user| wit::User {
            id: user.id.clone(),
            email: user.email.to_string(),
            nickname: user.email.local_part().into(),
            auth_domain: user.email.domain().into(),
            is_admin: user.is_admin,
        }))
    }

    fn login_url(&mut self, destination: String) -> Result<String> {
        Ok(url_with_destination(LOGIN_PATH, &destination))
    }

    fn logout_url(&mut self, destination: String) -> Result<String> {
        Ok(url_with_destination(LOGOUT_PATH, &destination))
    }
}
