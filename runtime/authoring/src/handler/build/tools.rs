//! Runs a language's programs in a handler's folder, and says what to install where one is missing.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use writgate_problem::{CommandCode, FileResult, Problem};

use super::Language;

pub(super) struct Toolchain {
    pub folder: PathBuf,
    language: Language,
}

impl Toolchain {
    pub(super) fn in_folder(folder: &Path, language: Language) -> Result<Self, Problem> {
        let folder = fs::canonicalize(folder).or_cannot("use", folder)?;
        Ok(Self { folder, language })
    }

    /// The handler's own copy of the program, as `npm install` or a `.venv` leave one, or else the
    /// one on the `PATH`. All that it prints goes to stderr, which keeps stdout for the result.
    pub(super) fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let own = self.folder.ancestors().map(|folder| folder.join("node_modules/.bin"));
        let own = [self.folder.join(".venv/bin")].into_iter().chain(own);
        let own = own.map(|folder| folder.join(program)).find(|path| path.is_file());
        let mut command = Command::new(own.unwrap_or_else(|| program.into()));
        command.args(arguments).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::inherit());
        command
    }

    pub(super) fn run(&self, command: &mut Command) -> Result<(), Problem> {
        self.finish(command).map(drop)
    }

    /// Returns what it wrote to stdout.
    pub(super) fn read(&self, command: &mut Command) -> Result<String, Problem> {
        Ok(String::from_utf8_lossy(&self.finish(command.stdout(Stdio::piped()))?).into())
    }

    fn finish(&self, command: &mut Command) -> Result<Vec<u8>, Problem> {
        let path = PathBuf::from(command.get_program());
        let program = path.file_name().unwrap_or_default().to_string_lossy();
        let ended = command.output().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.missing(&program),
            _ => Problem::file("run", &path, &error),
        })?;
        if !ended.status.success() {
            let message = format!("`{program}` failed ({}), so nothing was packed", ended.status);
            return Err(Problem::bad_input(CommandCode::BuildFailed, message)
                .help("its own messages are above; mend what they name, and build again"));
        }
        Ok(ended.stdout)
    }

    pub(super) fn missing(&self, what: &str) -> Problem {
        let is_here = env::current_dir().is_ok_and(|here| here == self.folder);
        let place = match self.language {
            Language::Python | Language::Typescript if !is_here => {
                format!(" in {}", self.folder.display())
            }
            _ => String::new(),
        };
        let first = match what {
            "rustc" | "cargo" => "install Rust from https://rustup.rs, then ",
            "node" => "install Node.js 20.19 or 22.12 or later from https://nodejs.org, then ",
            _ => "",
        };
        Problem::other(CommandCode::MissingTool, format!("`{what}` is not installed"))
            .help(format!("{first}run `{}`{place}", self.language.install()))
    }

    /// Removes what an earlier build wrote to `build/`, so that it cannot be taken for this one's.
    pub(super) fn fresh_build_folder(&self) -> Result<PathBuf, Problem> {
        let build = self.folder.join("build");
        let removed = [
            fs::remove_dir_all(build.join("types")),
            fs::remove_file(build.join("component.wasm")),
        ];
        let mut failed = removed.into_iter().filter_map(Result::err);
        match failed.find(|error| error.kind() != io::ErrorKind::NotFound) {
            Some(error) => Err(Problem::file("clear", &build, &error)),
            None => Ok(build),
        }
    }
}
