//! Credentials, connections and guards: the only code that sees a target's secret.
