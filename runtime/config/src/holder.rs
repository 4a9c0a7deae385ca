//! The kinds of key. A key's prefix says which listener takes it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Agent,
    Person,
    /// It reads `/metrics`, on the people's listener.
    Scraper,
}

impl Holder {
    pub fn of_key(key: &str) -> Option<Self> {
        [Self::Agent, Self::Person, Self::Scraper]
            .into_iter()
            .find(|holder| key.starts_with(holder.prefix()))
    }

    /// The start of their keys.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Agent => "wga_",
            Self::Person => "wgp_",
            Self::Scraper => "wgs_",
        }
    }

    /// The config's table of them, and their key in `[listen]`.
    pub fn table(self) -> &'static str {
        match self {
            Self::Agent => "agents",
            Self::Person => "people",
            Self::Scraper => "scrapers",
        }
    }

    /// The `writgate` command that manages them.
    pub fn command(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Person => "person",
            Self::Scraper => "scraper",
        }
    }

    pub fn with_article(self) -> &'static str {
        match self {
            Self::Agent => "an agent",
            Self::Person => "a person",
            Self::Scraper => "a scraper",
        }
    }

    pub fn how_to_get_a_key(self) -> String {
        let (command, prefix) = (self.command(), self.prefix());
        format!("`writgate {command} add NAME` prints a key; it starts with {prefix}")
    }
}
