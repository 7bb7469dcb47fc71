//! Errors as Google's clients expect them.

use gale_entities::Error;
use http::StatusCode;
use tonic::{Code, Status};

/// `google.rpc.Status`, which is the body of an error over HTTP with protobuf.
#[derive(prost::Message)]
pub struct RpcStatus {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

pub fn status_of(error: Error) -> Status {
    let code = match error {
        Error::Contended => Code::Aborted,
        Error::AlreadyExists(_) => Code::AlreadyExists,
        Error::NotFound(_) => Code::NotFound,
        Error::Invalid(_) | Error::InvalidCursor => Code::InvalidArgument,
        Error::Conflict(_) | Error::NeedsIndex(_) | Error::IndexNotReady(..) => Code::FailedPrecondition,
        Error::DiskFull | Error::OverQuota => Code::ResourceExhausted,
        Error::Unavailable(_) | Error::Moved(_) => Code::Unavailable,
        Error::Damaged(_) => Code::DataLoss,
        // Clients repeat a call that was `Unavailable`.
        Error::OutcomeUnknown(_) => Code::Unknown,
    };
    Status::new(code, error.to_string())
}

pub fn of_service(error: gale_services::Error) -> Status {
    use gale_services::Code::*;
    let code = match error.code {
        Invalid | BadAddress | BadImage | TooLarge => Code::InvalidArgument,
        NotFound => Code::NotFound,
        AlreadyExists => Code::AlreadyExists,
        NotAllowed => Code::PermissionDenied,
        OverQuota => Code::ResourceExhausted,
        TimedOut => Code::DeadlineExceeded,
        Unavailable | Upstream => Code::Unavailable,
        OutcomeUnknown => Code::Unknown,
        Internal => Code::DataLoss,
    };
    Status::new(code, error.message)
}

pub(crate) fn invalid(cause: impl Into<String>) -> Status {
    Status::invalid_argument(cause)
}

pub(crate) fn required<T>(field: Option<T>, otherwise: &str) -> crate::Result<T> {
    field.ok_or_else(|| invalid(otherwise))
}

/// With the code's name in JSON.
pub(crate) fn http_status(code: Code) -> (StatusCode, &'static str) {
    match code {
        Code::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
        Code::FailedPrecondition => (StatusCode::BAD_REQUEST, "FAILED_PRECONDITION"),
        Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
        Code::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
        Code::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
        Code::Aborted => (StatusCode::CONFLICT, "ABORTED"),
        Code::AlreadyExists => (StatusCode::CONFLICT, "ALREADY_EXISTS"),
        Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
        Code::Unimplemented => (StatusCode::NOT_IMPLEMENTED, "UNIMPLEMENTED"),
        Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        Code::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "DEADLINE_EXCEEDED"),
        Code::DataLoss => (StatusCode::INTERNAL_SERVER_ERROR, "DATA_LOSS"),
        Code::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "UNKNOWN"),
    }
}
