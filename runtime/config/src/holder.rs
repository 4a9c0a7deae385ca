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

    pub fn command(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Person => "person",
            Self::Scraper => "scraper",
        }
    }

    pub fn one(self) -> &'static str {
        match self {
            Self::Agent => "an agent",
            Self::Person => "a person",
            Self::Scraper => "a scraper",
        }
    }

    pub fn how_to_get_a_key(self) -> String {
        format!(
            "`writgate {} add NAME` prints a key; it starts with {}",
            self.command(),
            self.prefix()
        )
    }
}
