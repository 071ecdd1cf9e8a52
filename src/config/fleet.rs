//! An entry under `fleets`: a scale set that `drive` sizes.

use std::path::PathBuf;

use hyper::Uri;

use super::Keys;
use crate::{
    config::{Credential, is_loopback},
    control::fleet::{Retire, Rules},
    model::{NonNegative, quote},
};

const PUBLIC_CLOUD: &str = "https://management.azure.com";
const ID_FORM: &str = "/subscriptions/S/resourceGroups/G/providers/Microsoft.Compute/virtualMachineScaleSets/NAME";

#[derive(Clone, Debug, PartialEq)]
pub struct FleetSettings {
    pub workload: String,
    /// The resource id, with a slash before it and none after.
    pub scale_set: String,
    pub login: FleetLogin,
    /// A scheme and a host, with no slash after.
    pub endpoint: String,
    pub rules: Rules,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FleetLogin {
    Entra(Credential),
    TokenFile(PathBuf),
}

impl FleetSettings {
    /// `None` comes with a problem.
    pub(super) fn parse(keys: &mut Keys) -> Option<Self> {
        let (workload, id) = (keys.text("workload"), keys.text("scaleSet"));
        keys.require("workload", "a name under workloads");
        keys.require("scaleSet", ID_FORM);
        let scale_set = id.and_then(|id| {
            resource_id(&id).or_else(|| {
                keys.problem(format!("scaleSet: {} is not a scale set's resource id: write {ID_FORM}", quote(&id)));
                None
            })
        });

        let entra = keys.choice("auth", &Credential::NAMES).map(FleetLogin::Entra);
        let file = keys.text("tokenFile").map(|path| FleetLogin::TokenFile(path.into()));
        if keys.given("auth") == keys.given("tokenFile") {
            keys.problem("set exactly one of auth (managedIdentity or workloadIdentity) and tokenFile");
        }
        let endpoint = origin(&keys.text_or("endpoint", PUBLIC_CLOUD));
        if endpoint.is_none() {
            keys.problem(format!(
                "endpoint: write https:// and a host alone, as in {PUBLIC_CLOUD}; plain http works only on loopback"
            ));
        }

        let fewest = keys.parse("minWorkers").map_or(0.0, NonNegative::get);
        if fewest.fract() != 0.0 || fewest > 1000.0 {
            keys.problem("minWorkers: set it to a whole number from 0 to 1000, which is the most that a set holds");
        }
        let rules = Rules {
            min_workers: fewest as u32,
            idle_seconds: keys.parse("idleSeconds").map_or(300.0, NonNegative::get),
            retire: keys.choice("retire", &[("idle", Retire::Idle), ("stopped", Retire::Stopped)]).unwrap_or_default(),
        };
        Some(Self { workload: workload?, scale_set: scale_set?, login: entra.or(file)?, endpoint: endpoint?, rules })
    }

    /// What a token is asked for. Each national cloud's is named after its endpoint.
    pub fn scope(&self) -> String {
        format!("{}/.default", if self.endpoint.starts_with("https") { &self.endpoint } else { PUBLIC_CLOUD })
    }
}

/// Azure ignores case in ids, and its tools print them in several.
fn resource_id(text: &str) -> Option<String> {
    let parts: Vec<_> = text.trim_matches('/').split('/').collect();
    let form: Vec<_> = ID_FORM[1..].split('/').collect();
    let fits = |(part, expected): (&&str, &&str)| match *expected {
        "S" | "G" | "NAME" => {
            !part.trim_matches('.').is_empty() && part.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c))
        }
        word => part.eq_ignore_ascii_case(word),
    };
    (parts.len() == form.len() && parts.iter().zip(&form).all(fits)).then(|| format!("/{}", parts.join("/")))
}

fn origin(text: &str) -> Option<String> {
    let uri: Uri = text.parse().ok()?;
    let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str());
    let private = scheme == "https" || (scheme == "http" && is_loopback(uri.host()?));
    let bare = uri.path() == "/" && uri.query().is_none() && !authority.contains('@');
    (private && bare).then(|| format!("{scheme}://{}", authority.to_lowercase()))
}
