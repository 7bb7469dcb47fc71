//! As much of a browser as signing in needs: host-only cookies, and redirects.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use reqwest::header::{HeaderMap, LOCATION, SET_COOKIE};
use reqwest::{Method, Url};

use super::services::PASSWORD;
use super::{Remote, http};

#[derive(Clone)]
pub struct Visitor {
    /// Every name under `localhost` leads here, whatever its port and scheme.
    pub node: SocketAddr,
    /// By host, and then by name.
    pub cookies: HashMap<String, BTreeMap<String, String>>,
    /// Sent with every request.
    pub headers: Vec<(&'static str, String)>,
}

pub struct Page {
    pub url: Url,
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Visitor {
    pub fn of(node: &Remote) -> Self {
        Self { node: node.address, cookies: HashMap::new(), headers: Vec::new() }
    }

    pub async fn signed_in(node: &Remote, app: &str, email: &str) -> Self {
        let mut visitor = Self::of(node);
        let form = visitor.get(&node.url(&format!("{app}/_ah/login"))).await;
        assert_eq!(
            visitor.post(form.url.as_str(), &[("email", email), ("password", PASSWORD)]).await.status,
            200
        );
        visitor
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        Self { headers: vec![(name, value.into())], ..self.clone() }
    }

    pub async fn get(&mut self, url: &str) -> Page {
        let page = self.step(url, None).await;
        self.follow(page).await
    }

    pub async fn post(&mut self, url: &str, form: &[(&str, &str)]) -> Page {
        let page = self.step(url, Some(form)).await;
        self.follow(page).await
    }

    pub async fn follow(&mut self, mut page: Page) -> Page {
        for _ in 0..10 {
            let Some(next) = page.location() else { return page };
            page = self.step(next.as_str(), None).await;
        }
        panic!("it is redirected for ever");
    }

    /// One request, which posts the form if there is one.
    pub async fn step(&mut self, url: &str, form: Option<&[(&str, &str)]>) -> Page {
        let url = Url::parse(url).unwrap();
        let (host, target) =
            (url.host_str().unwrap(), &url[url::Position::BeforePath..url::Position::AfterQuery]);
        let address =
            if host.ends_with("localhost") { self.node.to_string() } else { url.authority().into() };
        let method = if form.is_some() { Method::POST } else { Method::GET };
        let mut request = http()
            .build()
            .unwrap()
            .request(method, format!("http://{address}{target}"))
            .header("host", url.authority());
        let jar = self.cookies.entry(host.into()).or_default();
        request = jar
            .iter()
            .fold(request, |request, (name, value)| request.header("cookie", format!("{name}={value}")));
        request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        if let Some(form) = form {
            let body = serde_urlencoded::to_string(form).unwrap();
            request = request.header("content-type", "application/x-www-form-urlencoded").body(body);
        }
        let response = request.send().await.unwrap();
        for line in response.headers().get_all(SET_COOKIE) {
            match line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => jar.remove(name),
                (name, value) => jar.insert(name.into(), value.into()),
            };
        }
        Page {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
            url,
        }
    }

    /// What the probe at this app says: the address, whether it is an administrator's, and the id.
    pub async fn user_at(&mut self, app: &str) -> Option<(String, bool, String)> {
        serde_json::from_str(&self.get(&format!("http://{app}.localhost/user")).await.text).unwrap()
    }
}

impl Page {
    pub fn location(&self) -> Option<Url> {
        Some(self.url.join(self.headers.get(LOCATION)?.to_str().unwrap()).unwrap())
    }
}
