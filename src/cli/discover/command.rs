//! `jobweir discover`.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use clap::{Args, builder::BoolishValueParser};
use serde_json::Value;

use crate::{
    cli::{
        ConfigOptions, Failure, ManifestOptions, discover,
        discover::{Queue, Survey, deployments, manifests, manifests::Pool, output, places::Places, pools::Matcher},
        print, yaml,
    },
    config::{ScaleTarget, label, objects},
    engine::{catalog::ConnectionSpec, service::Service},
    model::quote,
    platforms::kubernetes::Kubernetes,
};

#[derive(Args)]
#[allow(clippy::doc_markdown, reason = "these comments are the --help text")]
pub struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    /// Print the queues as JSON
    #[arg(long, env = "JOBWEIR_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// Print a ScaledObject for each worker Deployment in --file, or else for each queue
    #[arg(long, env = "JOBWEIR_MANIFESTS", value_parser = BoolishValueParser::new())]
    manifests: bool,
    /// Deployments, as from kubectl get deploy -A -o yaml; - is standard input
    #[arg(long, value_name = "DEPLOYMENTS", requires = "manifests")]
    file: Vec<PathBuf>,
    #[command(flatten)]
    output: ManifestOptions,
    /// Stop scanning a Redis database after this long
    #[arg(long, env = "JOBWEIR_SCAN_SECONDS", default_value_t = 120, value_name = "SECONDS")]
    scan_seconds: u16,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    if options.json && options.manifests {
        return Err(Failure::input("--json and --manifests are both set: keep one"));
    }
    if options.output.wait.is_some() && !options.manifests {
        return Err(Failure::input("--wait goes into manifests: add --manifests"));
    }
    let documents =
        options.file.iter().map(|path| crate::cli::manifests::read(path)).collect::<Result<Vec<_>, _>>()?.concat();
    let service = options.config.service()?;
    let connections: Vec<_> = service.with_catalog(|catalog| catalog.connections().cloned().collect());
    if connections.is_empty() {
        return Err(Failure::input("there is no store to search: give --connection or --config"));
    }
    let Survey { queues, limiters, mut notes, mut failures, complete } =
        discover::survey(&service, Duration::from_secs(options.scan_seconds.into())).await;
    let unreached = !failures.is_empty();
    for queue in &queues {
        let failure = queue.status.as_ref().err();
        failures.extend(failure.map(|error| format!("the {} queue {}: {error}", queue.kind.name, quote(&queue.name))));
    }

    if options.json {
        print(output::json(&queues, &limiters, &notes, complete && failures.is_empty()))?;
    } else if queues.is_empty() && documents.is_empty() {
        notes.extend(failures.is_empty().then(|| "no queue was found".to_owned()));
    } else if options.manifests {
        let pools = if documents.is_empty() {
            queues.iter().filter(|queue| queue.status.is_ok()).map(Pool::of).collect()
        } else if unreached {
            // Its pools could be matched to another store.
            Vec::new()
        } else {
            pools(&documents, &queues, &service, &connections, &mut notes).await?
        };
        write!(io::stdout(), "{}", manifests::documents(&pools, &options.output))?;
        write!(io::stderr(), "{}", manifests::config(&pools, &connections))?;
    } else {
        print(output::table(&queues))?;
    }
    if !(options.json || options.manifests || limiters.is_empty()) {
        print(format_args!("\n{}", output::limiter_lines(&limiters)))?;
    }
    for note in notes {
        // Beside manifests, standard error is a config file.
        let note = format!("note: {note}");
        writeln!(io::stderr(), "{}", if options.manifests { yaml::comment(&note) } else { note })?;
    }
    if failures.is_empty() { Ok(()) } else { Err(Failure::Runtime(failures.join("\n"))) }
}

async fn pools(
    documents: &[Value],
    queues: &[Queue],
    service: &Service,
    connections: &[Arc<ConnectionSpec>],
    notes: &mut Vec<String>,
) -> Result<Vec<Pool>, Failure> {
    let deployments = deployments::all_in(documents);
    if deployments.is_empty() {
        return Err(Failure::input(
            "--file holds no Deployment or StatefulSet: give the output of kubectl get deploy -A -o yaml",
        ));
    }
    let owned = |object: &Value| Some((ScaleTarget::of(object)?, format!("the {}", label(object))));
    let mut scaled: Vec<_> = documents.iter().flat_map(objects).filter_map(|(_, object)| owned(object)).collect();
    if scaled.is_empty() && deployments.iter().any(|deployment| deployment.is_live) {
        match tokio::time::timeout(Duration::from_secs(10), Kubernetes::default().all_hpas()).await {
            Ok(Ok(hpas)) => scaled.extend(hpas.iter().filter_map(owned)),
            _ => notes.push(
                "the cluster's HPAs could not be listed, so a pool may have one already: to check, give kubectl get \
                 deploy,hpa -A -o yaml"
                    .to_owned(),
            ),
        }
    }
    let places =
        Places::new(connections.iter().map(|spec| (spec.name.as_str(), &spec.settings.endpoint)), &deployments);
    let matcher = Matcher { queues, stores: &service.stores(), places, scaled: scaled.into_iter().collect() };
    let (pools, left) = matcher.run(&deployments).await;
    notes.extend(left);
    Ok(pools)
}
