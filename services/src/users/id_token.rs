//! What a provider says of a person, and the checks of OpenID Connect Core 3.1.3.7 on it.

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use crate::email::Address;
use crate::{Code, Result};

/// Google documents that its tokens may leave out the scheme.
const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

/// Its keys are read one by one, since some may be of kinds that we do not know.
#[derive(Deserialize)]
pub struct KeySet {
    keys: Vec<Value>,
}

pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

#[derive(Debug, Deserialize)]
pub struct Identity {
    pub sub: String,
    pub email: Option<String>,
    /// Some providers send it as text.
    #[serde(default)]
    email_verified: Value,
    nonce: Option<String>,
    #[serde(default)]
    aud: Value,
    azp: Option<String>,
    /// The organisation that manages a Google account.
    hd: Option<String>,
}

pub fn verify(token: &str, keys: &KeySet, expected: &Expected) -> Result<Identity, String> {
    let header =
        jsonwebtoken::decode_header(token).map_err(|error| format!("its ID token is malformed: {error}"))?;
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
    validation.set_audience(&[expected.client_id]);
    validation.set_issuer(if expected.issuer == GOOGLE[0] {
        &GOOGLE
    } else {
        std::slice::from_ref(&expected.issuer)
    });
    validation.validate_nbf = true;
    let candidates = (keys.keys.iter().filter_map(|key| Jwk::deserialize(key).ok()))
        .filter(|key| header.kid.is_none() || key.common.key_id.is_none() || key.common.key_id == header.kid)
        .filter_map(|key| DecodingKey::from_jwk(&key).ok())
        // A published key is no secret.
        .filter(|key| key.family() != AlgorithmFamily::Hmac);
    let mut cause = "none of its published keys fits".to_owned();
    for key in candidates {
        match jsonwebtoken::decode::<Identity>(token, &key, &validation).map(|decoded| decoded.claims) {
            Ok(identity) if identity.nonce.as_deref() != Some(expected.nonce) => {
                cause = "its nonce is wrong".into()
            }
            Ok(Identity { azp: Some(party), .. }) if party != expected.client_id => {
                cause = "its `azp` is wrong".into()
            }
            Ok(Identity { azp: None, aud: Value::Array(audiences), .. }) if audiences.len() > 1 => {
                cause = "it is also for others, and has no `azp` to say that it was given to Gale".into()
            }
            Ok(identity) => return Ok(identity),
            Err(error) => cause = error.to_string(),
        }
    }
    Err(format!("its ID token is refused: {cause}"))
}

impl Identity {
    pub fn is_complete(&self) -> bool {
        self.email.is_some() && !self.email_verified.is_null()
    }

    /// Anyone can make a personal Google account with an address of their employer's, and keep it
    /// after they leave.
    pub fn is_outside_its_domain(&self, issuer: &str, email: &Address) -> bool {
        issuer == GOOGLE[0] && self.hd.is_none() && email.domain() != "gmail.com"
    }

    pub fn verified_email(&self, trusts_silence: bool) -> Result<Address> {
        let email = self
            .email
            .as_deref()
            .ok_or_else(|| Code::NotAllowed.because("the account has no e-mail address"))?;
        let email = Address::parse(email).map_err(|error| Code::NotAllowed.because(error.message))?;
        match &self.email_verified {
            verified if verified == true || verified == "true" => Ok(email.folded()),
            Value::Null if trusts_silence => Ok(email.folded()),
            _ => Err(Code::NotAllowed.because(format!("the provider has not verified {email}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_URL_SAFE_NO_PAD;
    use jsonwebtoken::{Algorithm, EncodingKey, Header};
    use serde_json::json;

    use super::*;

    const EXPECTED: Expected = Expected { issuer: "https://id.example", client_id: "gale", nonce: "once" };

    /// An Ed25519 key in PKCS #8 is this, and then its seed.
    fn key(seed: u8) -> EncodingKey {
        EncodingKey::from_ed_der(
            &[&b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"[..], &[seed; 32]].concat(),
        )
    }

    fn claims(name: &str, value: Value) -> Value {
        let mut claims =
            json!({"iss": EXPECTED.issuer, "aud": "gale", "sub": "1", "nonce": "once", "exp": 1_u64 << 40});
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    fn check(algorithm: Algorithm, signer: &EncodingKey, claims: &Value) -> Result<Identity, String> {
        let published = |seed| json!(Jwk::from_encoding_key(&key(seed), Algorithm::EdDSA).unwrap());
        let shared = json!({"kty": "oct", "k": BASE64_URL_SAFE_NO_PAD.encode([7; 32])});
        let keys = KeySet { keys: vec![json!({"kty": 5}), shared, published(1), published(2)] };
        verify(&jsonwebtoken::encode(&Header::new(algorithm), claims, signer).unwrap(), &keys, &EXPECTED)
    }

    #[test]
    fn a_token_must_be_signed_by_the_provider_for_this_very_sign_in() {
        let mut good = claims("aud", json!(["other", "gale"]));
        assert!(check(Algorithm::EdDSA, &key(2), &good).unwrap_err().contains("also for others"));
        good["azp"] = "gale".into();
        assert_eq!(check(Algorithm::EdDSA, &key(2), &good).unwrap().sub, "1");
        assert!(check(Algorithm::EdDSA, &key(3), &good).is_err());
        assert!(check(Algorithm::HS256, &EncodingKey::from_secret(&[7; 32]).unwrap(), &good).is_err());
        let wrong =
            [("iss", json!("https://id.example.evil")), ("aud", json!("other")), ("azp", json!("other"))];
        let absent = ["iss", "aud", "exp", "nonce"].map(|name| (name, Value::Null));
        for (name, value) in
            wrong.into_iter().chain(absent).chain([("nonce", json!("twice")), ("exp", json!(1000))])
        {
            assert!(check(Algorithm::EdDSA, &key(2), &claims(name, value)).is_err(), "{name}");
        }
    }

    #[test]
    fn a_personal_google_account_is_not_its_domains() {
        let is_outside = |issuer, email, hd: Value| {
            Identity::deserialize(json!({"sub": "1", "hd": hd}))
                .unwrap()
                .is_outside_its_domain(issuer, &Address::parse(email).unwrap())
        };
        assert!(
            is_outside(GOOGLE[0], "a@b.example", Value::Null)
                && !is_outside(GOOGLE[0], "a@b.example", json!("b.example"))
        );
        assert!(
            !is_outside(GOOGLE[0], "a@gmail.com", Value::Null)
                && !is_outside(EXPECTED.issuer, "a@b.example", Value::Null)
        );
    }

    #[test]
    fn trust_covers_silence_and_never_a_denial() {
        let passes = |verified: Value| {
            let identity = Identity::deserialize(
                json!({"sub": "1", "email": "a@b.example", "email_verified": verified}),
            );
            [false, true].map(|trusts| identity.as_ref().unwrap().verified_email(trusts).is_ok())
        };
        assert_eq!([passes(json!(true)), passes(json!("true"))], [[true; 2]; 2]);
        assert_eq!([passes(json!(false)), passes(json!("false"))], [[false; 2]; 2]);
        assert_eq!(passes(Value::Null), [false, true]);
    }
}
