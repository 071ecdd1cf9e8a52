//! Reads and changes one VM scale set, Uniform or Flexible.

use std::fmt::Write;

use futures_util::future::try_join_all;
use hyper::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::manager::{Answer, Failed, Manager};
use crate::{
    config::FleetSettings,
    control::fleet::{Set, State, Vm},
};

const VERSION: &str = "api-version=2024-11-01";
/// A set holds 1,000 VMs at most.
const MOST_PAGES: usize = 2000;
const VIEWS_AT_ONCE: usize = 16;
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'(').remove(b')');

pub struct ScaleSet {
    pub manager: Manager,
    /// Escaped for a URL.
    path: String,
}

pub struct ScaleSetView {
    pub set: Set,
    etag: Option<String>,
    flexible: bool,
    pub warnings: Vec<String>,
}

impl ScaleSet {
    pub fn new(fleet: &FleetSettings) -> Self {
        Self { manager: Manager::new(fleet), path: utf8_percent_encode(&fleet.scale_set, ESCAPED).to_string() }
    }

    /// The set is read before its VMs, so its etag is older than all that a plan rests on.
    pub async fn read(&self) -> Result<ScaleSetView, Failed> {
        let model = self.manager.get(&format!("{}?{VERSION}", self.path)).await?;
        let capacity = model["sku"]["capacity"].as_u64().and_then(|capacity| u32::try_from(capacity).ok());
        let capacity = capacity.ok_or_else(|| {
            "the answer has no sku.capacity: check endpoint, and that the set has a VM profile".to_owned()
        })?;
        let properties = &model["properties"];
        let flexible = is(&properties["orchestrationMode"], "Flexible");
        let mut warnings = Vec::new();
        if properties["overprovision"] == true {
            warnings.push(
                "the set has overprovision on, so Azure starts extra VMs and deletes them, perhaps over a job: turn \
                 it off"
                    .to_owned(),
            );
        }
        let mut vms = Vec::new();
        for item in self.list(flexible).await? {
            let vm = vm(&item, flexible).ok_or_else(|| "a listed VM has no id: check endpoint".to_owned())?;
            if matches!(vm.state, State::Failed { .. }) {
                warnings.push(failure(&vm, &item));
            }
            vms.push(vm);
        }
        let set = Set { capacity, failed: is(&properties["provisioningState"], "Failed"), vms };
        Ok(ScaleSetView { set, etag: model["etag"].as_str().map(str::to_owned), flexible, warnings })
    }

    async fn list(&self, flexible: bool) -> Result<Vec<Value>, Failed> {
        let provider = self.path.rsplitn(3, '/').last().unwrap_or_default();
        let link = if flexible {
            let filter = format!("%27virtualMachineScaleSet/id%27%20eq%20%27{}%27", self.path);
            format!("{provider}/virtualMachines?{VERSION}&$filter={filter}&$expand=instanceView")
        } else {
            format!("{}/virtualMachines?{VERSION}&$expand=instanceView", self.path)
        };
        let mut items = self.pages(link).await?;
        if flexible {
            for batch in items.chunks_mut(VIEWS_AT_ONCE) {
                try_join_all(batch.iter_mut().map(|item| self.add_view(provider, item))).await?;
            }
        }
        Ok(items)
    }

    async fn pages(&self, first: String) -> Result<Vec<Value>, Failed> {
        let (mut link, mut items, mut pages) = (Some(first), Vec::new(), 0);
        while let Some(next) = link {
            let mut page = self.manager.get(&next).await?;
            pages += 1;
            match page.get_mut("value") {
                Some(Value::Array(more)) if pages <= MOST_PAGES => items.append(more),
                _ => return Err("the answer is not a list of VMs that ends: check endpoint".to_owned().into()),
            }
            link = page["nextLink"].as_str().filter(|link| !link.is_empty()).map(str::to_owned);
        }
        Ok(items)
    }

    /// A Flexible set's list may lack the power states.
    async fn add_view(&self, provider: &str, item: &mut Value) -> Result<(), Failed> {
        let name = utf8_percent_encode(item["name"].as_str().unwrap_or_default(), ESCAPED).to_string();
        let properties = item.get_mut("properties").and_then(Value::as_object_mut);
        let Some(properties) = properties.filter(|properties| !properties.contains_key("instanceView")) else {
            return Ok(());
        };
        match self.manager.get(&format!("{provider}/virtualMachines/{name}/instanceView?{VERSION}")).await {
            Ok(view) => drop(properties.insert("instanceView".to_owned(), view)),
            // It went after it was listed.
            Err(failed) if failed.status.is_some_and(|status| status == 404) => {
                properties.insert("provisioningState".to_owned(), "Deleting".into());
            }
            Err(failed) => return Err(failed),
        }
        Ok(())
    }

    /// Refused if the set has changed since it was `shown`.
    pub async fn set_capacity(&self, shown: &ScaleSetView, capacity: u32) -> Result<Answer, Failed> {
        let (target, body) = (format!("{}?{VERSION}", self.path), json!({"sku": {"capacity": capacity}}));
        self.manager.call(Method::PATCH, &target, Some(body), shown.etag.as_deref()).await
    }

    /// Those of these VMs that are protected although the list did not say so. A Flexible set is listed as plain VMs,
    /// which have no protection policy, and Azure carries out a delete whatever the policy says.
    pub async fn protected_among(&self, shown: &ScaleSetView, vms: &[Vm]) -> Result<Vec<String>, Failed> {
        let (mut protected, mut members) = (Vec::new(), None);
        let is_unsupported = |failed: &Failed| failed.status.is_some_and(|status| status == 400 || status == 404);
        for vm in vms.iter().filter(|_| shown.flexible) {
            let name = utf8_percent_encode(&vm.id, ESCAPED);
            let is_kept = match self.manager.get(&format!("{}/virtualMachines/{name}?{VERSION}", self.path)).await {
                Ok(member) => is_protected(&member),
                Err(failed) if is_unsupported(&failed) => {
                    if members.is_none() {
                        let listed = self.pages(format!("{}/virtualMachines?{VERSION}", self.path)).await;
                        members = Some(
                            listed
                                .or_else(|failed| if is_unsupported(&failed) { Ok(Vec::new()) } else { Err(failed) })?,
                        );
                    }
                    members.iter().flatten().any(|member| is(&member["name"], &vm.id) && is_protected(member))
                }
                Err(failed) => return Err(failed),
            };
            protected.extend(is_kept.then(|| vm.key.clone()));
        }
        Ok(protected)
    }

    pub async fn delete(&self, vms: &[Vm]) -> Result<Answer, Failed> {
        let body = json!({"instanceIds": vms.iter().map(|vm| &vm.id).collect::<Vec<_>>()});
        self.manager.call(Method::POST, &format!("{}/delete?{VERSION}", self.path), Some(body), None).await
    }
}

fn is(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}

/// The status whose code starts with `kind`, and the word after that.
fn status<'a>(item: &'a Value, kind: &str) -> Option<(&'a Value, String)> {
    item["properties"]["instanceView"]["statuses"].as_array()?.iter().find_map(|status| {
        let word = status["code"].as_str()?.strip_prefix(kind)?.split('/').next()?;
        Some((status, word.to_lowercase()))
    })
}

fn vm(item: &Value, flexible: bool) -> Option<Vm> {
    let properties = &item["properties"];
    let id = item[if flexible { "name" } else { "instanceId" }].as_str()?;
    let host = properties["osProfile"]["computerName"].as_str().or(properties["instanceView"]["computerName"].as_str());
    let host = host.unwrap_or_default().to_lowercase();
    let provisioning = properties["provisioningState"].as_str().map(str::to_lowercase);
    let provisioning = provisioning.or_else(|| Some(status(item, "ProvisioningState/")?.1));
    let state = match (provisioning.as_deref(), status(item, "PowerState/").map(|(_, word)| word).as_deref()) {
        (Some("deleting"), _) => State::Deleting,
        // A new VM may show as stopped before its first boot.
        (Some("creating"), _) => State::Starting,
        (Some("failed"), power) => State::Failed { powered: !matches!(power, None | Some("stopped" | "deallocated")) },
        (_, Some("stopped" | "deallocated")) => State::Stopped,
        (_, Some("stopping" | "deallocating")) => State::Stopping,
        (_, Some("starting")) => State::Starting,
        _ => State::Running,
    };
    Some(Vm {
        id: id.to_owned(),
        key: format!("{id} {host} {}", properties["vmId"].as_str().unwrap_or_default()),
        host,
        state,
        protected: is_protected(item),
    })
}

fn is_protected(item: &Value) -> bool {
    let policy = &item["properties"]["protectionPolicy"];
    policy["protectFromScaleIn"] == true || policy["protectFromScaleSetActions"] == true
}

fn failure(vm: &Vm, item: &Value) -> String {
    let mut text = format!("the VM {vm} failed to start");
    let status = status(item, "ProvisioningState/").map_or(&Value::Null, |(status, _)| status);
    for part in ["code", "message"].into_iter().filter_map(|part| status[part].as_str()) {
        let _ = write!(text, ": {}", part.chars().filter(|c| !c.is_control()).take(300).collect::<String>());
    }
    text
}
