//! A call is `POST /SERVICE/METHOD`, with its trace and then its arguments in postcard, as its result is.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Peer;

/// Implemented by [`service!`](crate::service) for the trait object.
pub trait Service: Send + Sync + 'static {
    const NAME: &'static str;

    fn remote(peer: Peer) -> Arc<Self>;

    /// `None` if there is no such method, or these are not its arguments.
    fn answer(self: Arc<Self>, method: &str, arguments: &[u8]) -> Option<BoxFuture<'static, Bytes>>;
}

pub fn encode(message: &impl Serialize) -> Bytes {
    postcard::to_stdvec(message).expect("messages have known lengths").into()
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> Option<T> {
    postcard::from_bytes(message).ok()
}

/// Declares a trait whose methods another node can call. Each gives a `Result` with the named
/// error, which must be `From<CallError>`. A call whose caller leaves is dropped at any point.
#[macro_export]
macro_rules! service {
    (
        $(#[$about:meta])*
        $visibility:vis trait $name:ident at $path:literal, fails with $error:ty {
            $(
                $(#[$method_about:meta])*
                async fn $method:ident(&self $(, $argument:ident: $type:ty)* $(,)?) -> $output:ty;
            )*
        }
    ) => {
        $(#[$about])*
        #[$crate::for_macro::async_trait]
        $visibility trait $name: Send + Sync + 'static {
            $(
                $(#[$method_about])*
                async fn $method(&self $(, $argument: $type)*) -> ::std::result::Result<$output, $error>;
            )*
        }

        #[$crate::for_macro::async_trait]
        impl $name for $crate::Peer {
            $(
                async fn $method(&self $(, $argument: $type)*) -> ::std::result::Result<$output, $error> {
                    self.call(concat!("/", $path, "/", stringify!($method)), ($($argument,)*)).await?
                }
            )*
        }

        impl $crate::Service for dyn $name {
            const NAME: &'static str = $path;

            fn remote(peer: $crate::Peer) -> ::std::sync::Arc<Self> {
                ::std::sync::Arc::new(peer)
            }

            fn answer(
                self: ::std::sync::Arc<Self>,
                method: &str,
                arguments: &[u8],
            ) -> Option<$crate::for_macro::BoxFuture<'static, $crate::for_macro::Bytes>> {
                $(
                    if method == stringify!($method) {
                        let ($($argument,)*): ($($type,)*) = $crate::for_macro::decode(arguments)?;
                        return Some(Box::pin(async move {
                            $crate::for_macro::encode(&self.$method($($argument),*).await)
                        }));
                    }
                )*
                None
            }
        }
    };
}
