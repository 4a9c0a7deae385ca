//! Admission, decisions, approvals and notifications.
