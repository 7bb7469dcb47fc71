//! The services that apps call, beside Datastore. Each hands out a handle that is tied to one app.

pub mod logs;
