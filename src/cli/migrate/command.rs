//! `jobweir migrate`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::Args;

use crate::cli::{ConfigOptions, Failure, ManifestOptions, manifests, migrate, migrate::File};

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    #[command(flatten)]
    output: ManifestOptions,
    /// YAML with ScaledObjects, ScaledJobs or Container Apps; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let service = options.config.service()?;
    let files = options.files.iter().map(|path| manifests::parse(path, File::parse)).collect::<Result<Vec<_>, _>>()?;
    let (manifests, config) = migrate::run(&files, &service, &options.output).await;
    write!(io::stdout(), "{manifests}")?;
    Ok(write!(io::stderr(), "{config}")?)
}
