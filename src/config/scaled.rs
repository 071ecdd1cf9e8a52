//! The objects in a manifest that scale something: `ScaledObject`s, `ScaledJob`s, Container Apps and HPAs.

use serde_json::Value;

use crate::control::{Behavior, Platform, PlatformKind};

/// The way from a document's root to one of its values: keys, and places in lists.
pub type Path = Vec<Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    ScaledObject,
    ScaledJob,
    ContainerApp,
    ContainerAppJob,
}

#[derive(Clone)]
pub struct Scaled<'a> {
    pub owner: Owner,
    pub object: &'a Value,
    /// The map that holds its triggers and its limits, and the way to that.
    pub spec: &'a Value,
    pub path: Path,
}

/// A Deployment, or whatever else has replicas.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScaleTarget {
    pub namespace: Option<String>,
    pub kind: String,
    pub name: String,
}

/// The document itself, or the items of a List.
pub fn objects(document: &Value) -> Vec<(Path, &Value)> {
    match document["items"].as_array() {
        Some(items) => {
            items.iter().enumerate().map(|(index, item)| (vec!["items".into(), index.into()], item)).collect()
        }
        None => vec![(Path::new(), document)],
    }
}

pub fn label(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(Value::as_str);
    format!("{} {}", kind.unwrap_or("A document"), name.unwrap_or("with no name"))
}

impl ScaleTarget {
    /// Of a `ScaledObject` or an HPA.
    pub fn of(object: &Value) -> Option<Self> {
        let (target, text) = (&object["spec"]["scaleTargetRef"], |value: &Value| value.as_str().map(str::to_owned));
        ["ScaledObject", "HorizontalPodAutoscaler"].iter().find(|kind| object["kind"] == **kind)?;
        let kind = text(&target["kind"]).unwrap_or("Deployment".to_owned());
        Some(Self { namespace: text(&object["metadata"]["namespace"]), kind, name: text(&target["name"])? })
    }
}

impl<'a> Scaled<'a> {
    pub fn all_in(document: &'a Value) -> impl Iterator<Item = Self> {
        objects(document).into_iter().filter_map(|(path, object)| Self::of(object, &path))
    }

    fn of(object: &'a Value, path: &Path) -> Option<Self> {
        // A Container App may be given whole, or as the part of it down to its rules.
        let at = |owner, keys: &[&str]| {
            let mut scaled = Self { owner, object, spec: object, path: path.clone() };
            for key in keys {
                if !scaled.spec[*key].is_null() {
                    scaled.spec = &scaled.spec[*key];
                    scaled.path.push((*key).into());
                }
            }
            scaled
        };
        let has_triggers = |scaled: &Self| scaled.triggers().any(|(_, entry)| entry["type"].is_string());
        match object["kind"].as_str() {
            Some("ScaledObject") => Some(at(Owner::ScaledObject, &["spec"])),
            Some("ScaledJob") => Some(at(Owner::ScaledJob, &["spec"])),
            _ => Some(at(Owner::ContainerAppJob, &["properties", "configuration", "eventTriggerConfig", "scale"]))
                .filter(has_triggers)
                .or(Some(at(Owner::ContainerApp, &["properties", "template", "scale"])).filter(has_triggers)),
        }
    }

    pub fn is_in_kubernetes(&self) -> bool {
        matches!(self.owner, Owner::ScaledObject | Owner::ScaledJob)
    }

    /// Each with the way to it. An app's rule has `custom` around its type, and a job's has not.
    pub fn triggers(&self) -> impl Iterator<Item = (Path, &'a Value)> {
        let list = if self.is_in_kubernetes() { "triggers" } else { "rules" };
        let inner = (self.owner == Owner::ContainerApp).then_some("custom");
        self.spec[list].as_array().into_iter().flatten().enumerate().map(move |(index, entry)| {
            let path = self.path.iter().cloned().chain([list.into(), index.into()]).chain(inner.map(Value::from));
            (path.collect(), inner.map_or(entry, |key| &entry[key]))
        })
    }

    pub fn name(&self) -> &'a str {
        self.object["metadata"]["name"].as_str().or(self.object["name"].as_str()).unwrap_or("unnamed")
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.object["metadata"]["namespace"].as_str()
    }

    /// Such as `ScaledObject worker, trigger 1`.
    pub fn label(&self, index: usize) -> String {
        let kind = ["ScaledObject", "ScaledJob", "Container App", "Container Apps job"][self.owner as usize];
        format!("{kind} {}, trigger {}", self.name(), index + 1)
    }

    pub fn formula(&self) -> Option<&'a str> {
        self.spec["advanced"]["scalingModifiers"]["formula"].as_str()
    }

    /// The value of the key `platform` that suits it.
    pub fn platform_key(&self) -> &'static str {
        ["hpa", "scaledJob", "containerApps", "scaledJob"][self.owner as usize]
    }

    /// As the watch would see it, but for the replicas.
    pub fn platform(&self) -> Platform {
        let count = |key: &str, default| Some(self.spec[key].as_u64().map_or(default, |count| count as u32));
        let (kind, least, most) = match self.owner {
            Owner::ScaledObject => (PlatformKind::Hpa, count("minReplicaCount", 0), count("maxReplicaCount", 100)),
            Owner::ScaledJob => (PlatformKind::ScaledJob, count("minReplicaCount", 0), count("maxReplicaCount", 100)),
            Owner::ContainerApp => (PlatformKind::ContainerApps, count("minReplicas", 0), count("maxReplicas", 10)),
            Owner::ContainerAppJob => (PlatformKind::ScaledJob, count("minExecutions", 0), count("maxExecutions", 100)),
        };
        let behavior = &self.spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"];
        let behavior: Option<Behavior> = serde_json::from_value(behavior.clone()).ok().flatten();
        let is_shared = self.triggers().count() > 1;
        Platform { kind, min_replicas: least, max_replicas: most, is_shared, ..Behavior::platform(behavior.as_ref()) }
    }
}
