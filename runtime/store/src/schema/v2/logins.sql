-- The tokens of OAuth logins, which only an executor can open. `person` is empty for a connection's own.
CREATE TABLE logins (
    connection TEXT NOT NULL,
    person TEXT NOT NULL,
    sealed TEXT NOT NULL,
    settings TEXT NOT NULL,
    account TEXT,
    since INTEGER NOT NULL,
    is_refused INTEGER NOT NULL,
    leased_until INTEGER NOT NULL,
    PRIMARY KEY (connection, person)
) STRICT;

-- What a gate asks of an executor while a person links an account. Each role signs its part.
CREATE TABLE link_requests (
    id TEXT NOT NULL PRIMARY KEY,
    expires INTEGER NOT NULL,
    request TEXT NOT NULL,
    is_taken INTEGER NOT NULL,
    answer TEXT
) STRICT;
