//! The codes of answers and errors. docs/reference/codes.md says what to do about each.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! codes {
    ($($variant:ident = $text:literal,)*) => {
        /// Names a cause for programs, in kebab-case.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Code {
            $($variant,)*
            /// A handler's own code: the set is open.
            Custom(CustomCode),
        }

        impl Code {
            /// Every code that the host itself gives.
            pub const OF_HOST: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Custom(CustomCode(text)) => text,
                }
            }

            /// Gives the named variant where there is one, so that no code has two forms.
            pub fn parse(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)*
                    _ => Self::Custom(CustomCode(text.into())),
                }
            }
        }
    };
}

/// A text that is none of the host's codes. Only [`Code::parse`] makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomCode(Box<str>);

codes! {
    // Progress
    Planning = "planning",
    Approved = "approved",
    Running = "running",
    NeedsApproval = "needs-approval",
    Executed = "executed",
    Accepted = "accepted",
    // Decisions
    UnknownAction = "unknown-action",
    AgentMismatch = "agent-mismatch",
    TargetMismatch = "target-mismatch",
    NotPermitted = "not-permitted",
    Forbidden = "forbidden",
    PolicyError = "policy-error",
    LimitExceeded = "limit-exceeded",
    TooManyPending = "too-many-pending",
    DeniedByPerson = "denied-by-person",
    Withdrawn = "withdrawn",
    Expired = "expired",
    PlanningTimedOut = "planning-timed-out",
    TargetBusy = "target-busy",
    GrantExpired = "grant-expired",
    Drift = "drift",
    ActionChanged = "action-changed",
    AgentChanged = "agent-changed",
    Superseded = "superseded",
    AlreadyHappened = "already-happened",
    StepsOverlap = "steps-overlap",
    BatchEnded = "batch-ended",
    PartlyDone = "partly-done",
    ChangedSince = "changed-since",
    GrantInvalid = "grant-invalid",
    GrantVoid = "grant-void",
    // Stops and guards
    Paused = "paused",
    Disabled = "disabled",
    ReadsOnly = "reads-only",
    GuardOff = "guard-off",
    GuardNotSetByPerson = "guard-not-set-by-person",
    GuardUnknown = "guard-unknown",
    GuardUnavailable = "guard-unavailable",
    GuardMissing = "guard-missing",
    GuardUnreadable = "guard-unreadable",
    GuardSlow = "guard-slow",
    GuardUnreachable = "guard-unreachable",
    ProtectedTarget = "protected-target",
    // Connections
    CredentialMissing = "credential-missing",
    CredentialUnreadable = "credential-unreadable",
    CredentialInvalid = "credential-invalid",
    CredentialRefused = "credential-refused",
    TokenUnavailable = "token-unavailable",
    LoginNeeded = "login-needed",
    LoginFailed = "login-failed",
    NotLinked = "not-linked",
    ActorRequired = "actor-required",
    TlsInvalid = "tls-invalid",
    TargetUnreachable = "target-unreachable",
    TargetRefused = "target-refused",
    TargetThrottled = "target-throttled",
    TargetRedirected = "target-redirected",
    TargetError = "target-error",
    TargetTimeout = "target-timeout",
    GraphqlError = "graphql-error",
    IdUnusable = "id-unusable",
    ReplyLost = "reply-lost",
    ReplyTooLarge = "reply-too-large",
    ReplyUnreadable = "reply-unreadable",
    UnknownStatement = "unknown-statement",
    InvalidArguments = "invalid-arguments",
    UnsupportedColumn = "unsupported-column",
    AttributeMissing = "attribute-missing",
    UnexpectedRowCount = "unexpected-row-count",
    InvalidMail = "invalid-mail",
    WrongConnection = "wrong-connection",
    // Read-back and recovery
    ReadBackDiffers = "read-back-differs",
    Overwritten = "overwritten",
    TargetRejected = "target-rejected",
    NotYet = "not-yet",
    ReadBackFailed = "read-back-failed",
    CannotCheck = "cannot-check",
    PartlySent = "partly-sent",
    ExecutorLost = "executor-lost",
    LeaseLost = "lease-lost",
    GrantSpent = "grant-spent",
    KeyRetired = "key-retired",
    Restored = "restored",
    ResolvedHappened = "resolved-happened",
    ResolvedDidNotHappen = "resolved-did-not-happen",
    // The sandbox
    HandlerTrapped = "handler-trapped",
    HandlerMisbehaved = "handler-misbehaved",
    HandlerCpuLimit = "handler-cpu-limit",
    HandlerMemoryLimit = "handler-memory-limit",
    HandlerCallLimit = "handler-call-limit",
    HandlerSizeLimit = "handler-size-limit",
    HandlerFailed = "handler-failed",
    HandlerMismatch = "handler-mismatch",
    InvalidFacts = "invalid-facts",
    InvalidPlan = "invalid-plan",
    InvalidPath = "invalid-path",
    RouteNotAllowed = "route-not-allowed",
    ToolChanged = "tool-changed",
    ToolError = "tool-error",
    CannotConfine = "cannot-confine",
    DocumentNotAllowed = "document-not-allowed",
    HeaderNotAllowed = "header-not-allowed",
    UnscriptedRead = "unscripted-read",
    // Requests
    MalformedJson = "malformed-json",
    NotAnObject = "not-an-object",
    TooDeep = "too-deep",
    IncompleteRequest = "incomplete-request",
    BadQuery = "bad-query",
    Unauthenticated = "unauthenticated",
    HostNotAllowed = "host-not-allowed",
    OriginNotAllowed = "origin-not-allowed",
    NotFound = "not-found",
    NoSuchRoute = "no-such-route",
    WrongMethod = "wrong-method",
    IdempotencyKeyReused = "idempotency-key-reused",
    StepRepeated = "step-repeated",
    NotAStep = "not-a-step",
    InBatch = "in-batch",
    CannotUndo = "cannot-undo",
    NotPending = "not-pending",
    RequestTooLarge = "request-too-large",
    InvalidParams = "invalid-params",
    InvalidRequest = "invalid-request",
    DuplicateKey = "duplicate-key",
    InvalidWait = "invalid-wait",
    TooManyRuns = "too-many-runs",
    TooManyWaits = "too-many-waits",
    TooManyRefusals = "too-many-refusals",
    Overloaded = "overloaded",
    StoreUnavailable = "store-unavailable",
    StoreInDoubt = "store-in-doubt",
    StoreTampered = "store-tampered",
    IssuerUnavailable = "issuer-unavailable",
    UnknownTool = "unknown-tool",
    // People's requests
    NotAnApprover = "not-an-approver",
    NotAnOperator = "not-an-operator",
    IntentChanged = "intent-changed",
    EscalatedAnew = "escalated-anew",
    NotUnconfirmed = "not-unconfirmed",
    NotResolved = "not-resolved",
    NotPaused = "not-paused",
    PauseChanged = "pause-changed",
    InvalidLimit = "invalid-limit",
    InvalidCursor = "invalid-cursor",
    Stopping = "stopping",
    TooLong = "too-long",
    UnknownName = "unknown-name",
    NotAllowed = "not-allowed",
    SignOnRefused = "sign-on-refused",
    SignOnFailed = "sign-on-failed",
    LinkExpired = "link-expired",
    CrossSite = "cross-site",
    StaleForm = "stale-form",
    PageFailed = "page-failed",
    NoExecutor = "no-executor",
    ChannelFailing = "channel-failing",
    FilesDiffer = "files-differ",
    NodesDiffer = "nodes-differ",
    ReloadFailed = "reload-failed",
    // Fields
    MissingField = "missing-field",
    UnknownField = "unknown-field",
    WrongType = "wrong-type",
    OutOfRange = "out-of-range",
    NotWhole = "not-whole",
    TooManyPlaces = "too-many-places",
    TooShort = "too-short",
    PatternMismatch = "pattern-mismatch",
    WrongFormat = "wrong-format",
    NotAChoice = "not-a-choice",
    AmbiguousChoice = "ambiguous-choice",
    Placeholder = "placeholder",
    TooManyItems = "too-many-items",
    SetAndCleared = "set-and-cleared",
    BadCharacter = "bad-character",
}

impl Code {
    /// Whether a guard stopped the write.
    pub fn is_guard_refusal(&self) -> bool {
        use Code::*;
        let is_not_on = matches!(self, GuardOff | GuardNotSetByPerson | GuardUnknown);
        let is_absent = matches!(self, GuardUnavailable | GuardMissing);
        is_not_on || is_absent || matches!(self, GuardUnreadable | GuardSlow | GuardUnreachable)
    }

    /// Whether policy blocked the proposal.
    pub fn is_policy_block(&self) -> bool {
        matches!(self, Self::NotPermitted | Self::Forbidden | Self::PolicyError)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_has_one_form_and_is_named_for_its_text() {
        for code in Code::OF_HOST {
            let text = code.as_str();
            assert_eq!(format!("{code:?}").to_lowercase(), text.replace('-', ""));
            assert_eq!(&serde_json::from_value::<Code>(text.into()).unwrap(), code);
            assert_eq!(code.is_guard_refusal(), text.starts_with("guard-"), "{code}");
        }
        assert_eq!(serde_json::to_value(Code::parse("no-recipient")).unwrap(), "no-recipient");
    }
}
