//! AWS errors, and how each protocol writes them.

use http::StatusCode;
use serde_json::json;

use super::{REQUEST_ID, Xml};
use crate::action::Service;

pub(crate) type Result<T> = std::result::Result<T, ApiError>;

/// Returns an error of the given code, with a formatted message.
macro_rules! refuse {
    ($code:expr, $($message:tt)+) => {
        return Err($crate::wire::ApiError::new($code, format!($($message)+)))
    };
}

/// Refuses unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $code:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::wire::refuse!($code, $($message)+),
        }
    };
}

pub(crate) use {ensure, refuse};

#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub code: String,
    message: String,
    /// A further member that some FSx errors have.
    detail: Option<(&'static str, String)>,
}

impl ApiError {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into(), detail: None }
    }

    pub fn with(self, member: &'static str, value: &str) -> Self {
        Self { detail: Some((member, value.to_owned())), ..self }
    }

    pub fn is_throttle(&self) -> bool {
        matches!(&*self.code, "RequestLimitExceeded" | "ThrottlingException" | "Throttling")
    }

    pub fn status(&self) -> StatusCode {
        match &*self.code {
            "AuthFailure" => StatusCode::UNAUTHORIZED,
            "AccessDenied" | "InvalidClientTokenId" | "UnauthorizedOperation" => {
                StatusCode::FORBIDDEN
            }
            "DryRunOperation" => StatusCode::PRECONDITION_FAILED,
            "InsufficientVolumeCapacity"
            | "InternalError"
            | "InternalFailure"
            | "InternalServerError"
            | "ServerInternal" => StatusCode::INTERNAL_SERVER_ERROR,
            "RequestLimitExceeded" | "ServiceUnavailable" | "Unavailable" => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub fn body(&self, service: Service) -> String {
        let error = |xml: &mut Xml| {
            xml.text("Code", &self.code).text("Message", &self.message);
        };
        match service {
            Service::Ec2 => Xml::document("Response", None, |xml| {
                xml.element("Errors", |xml| {
                    xml.element("Error", error);
                });
                xml.text("RequestID", REQUEST_ID);
            }),
            Service::Sts => Xml::document("ErrorResponse", None, |xml| {
                xml.element("Error", error).text("RequestId", REQUEST_ID);
            }),
            Service::Fsx | Service::Kms => {
                let mut body = json!({ "__type": self.code, "Message": self.message });
                if let Some((member, value)) = &self.detail {
                    body[member] = json!(value);
                }
                body.to_string()
            }
            Service::Container => json!({ "code": self.code, "message": self.message }).to_string(),
        }
    }
}
