//! `writgate backup` and `writgate restore`.

use std::path::PathBuf;

use miette::Result;
use serde_json::json;
use writgate_admin::backup::{
    listed, {self},
};
use writgate_config::StoreConfig;
use writgate_store::Restored;

use crate::context::Context;

/// Copy the store into one file, while Writgate serves
#[derive(clap::Args)]
#[command(after_help = "Example:\n  writgate backup \"/var/backups/writgate-$(date +%F).db\"")]
pub(crate) struct Backup {
    /// The file to create. It is a SQLite database, whichever the store is
    file: PathBuf,
}

/// Verify a backup and load it into the store, paused and with every open grant void
#[derive(clap::Args)]
#[command(after_help = "\
It is refused while a `writgate serve` runs on the store.

Example:
  writgate restore /var/backups/writgate-2030-01-31.db")]
pub(crate) struct Restore {
    /// What `writgate backup` wrote
    file: PathBuf,
    /// Discard what the store holds now, its audit log too
    #[arg(long)]
    replace: bool,
    /// Load a backup that does not verify. What is damaged stays evident, and is never acted on
    #[arg(long)]
    accept_damage: bool,
}

impl Backup {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let path = &self.file;
        let (proposals, entries) = backup::back_up(context.config_path(), path).await?;
        context.output.result(
            &json!({ "file": path.to_string_lossy(), "proposals": proposals, "entries": entries }),
            format_args!(
                "Wrote and verified {}: {proposals} proposals, {entries} audit entries.",
                path.display()
            ),
        )?;
        context.output.note("It holds no keys. Restoring it needs the keys that signed it.");
        Ok(())
    }
}

impl Restore {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self { file, replace, accept_damage } = self;
        let config = StoreConfig::load_lenient(context.config_path())?;
        let (proposals, restored) =
            backup::restore(&config, &file, replace, accept_damage, &context.warn()).await?;
        let Restored { grants_voided, logins_removed, unconfirmed, pending } = &restored;
        let mut text = format!(
            "Restored {proposals} proposals into {}. Open grants voided: {grants_voided}. All writes are paused.",
            config.location()
        );
        if *logins_removed > 0 {
            text += &format!(
                "\nOAuth logins removed: {logins_removed}. Run `writgate connection login` again, and have people link their accounts again."
            );
        }
        for (ids, what) in [
            (unconfirmed, "These were under way and may have happened; they are now unconfirmed"),
            (pending, "These wait for a person, and may have been carried out after the backup"),
        ] {
            if !ids.is_empty() {
                text += &format!("\n{what}:\n  {}", listed(ids).join("\n  "));
            }
        }
        let report = json!({
            "proposals": proposals, "grants_voided": grants_voided, "paused": true,
            "unconfirmed": unconfirmed, "pending": pending, "logins_removed": logins_removed,
        });
        context.output.result(&report, text)?;
        context.output.note(
            "What happened after the backup is forgotten, and so is what it used of any limit.\n\
             Check the targets, then run `writgate resume`.",
        );
        Ok(())
    }
}
