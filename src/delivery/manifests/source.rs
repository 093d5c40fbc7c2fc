//! All that an Installation's manifests are made from.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::render::{self, Rendered, Templates, Tidied};
use crate::{
    api::{Cluster, Guard, Installation, InstallationSpec, Manifests, Mirrored, OwnerKind, Source, Values},
    artifacts::sources::{self, Reader},
    clusters::Connection,
    delivery::{
        Delivery, Error, Refusal, Wanted,
        recipe::{self, Prepared},
        record::Record,
        rollout_inputs::as_admitted,
        values::Variables,
    },
    manifest::{self, Fields, ObjectKey, limits::OBJECT},
    plan::values::ValuePath,
    support::{digest::Digest, work},
};

/// Of a source's text, while it is recorded and applied.
const COPIES: usize = 4;

pub struct Inputs {
    /// Changes whenever the objects may have.
    pub id: String,
    manifests: Manifests,
    pub wanted: Wanted,
    variables: Variables,
    mirrored: Vec<String>,
    /// For a rollback, the objects as they were applied, in place of all the above.
    pub(super) earlier: Option<Vec<(ObjectKey, String)>>,
}

impl Inputs {
    pub fn again(manifests: Manifests, wanted: Wanted, cluster: &Cluster, record: Record) -> Self {
        let id = Digest::of(json!(["again", record.revision, record.objects]).to_string()).short();
        let (variables, earlier) = (Variables::of(cluster), Some(record.into_packed()));
        Self { id, manifests, wanted, variables, mirrored: Vec::new(), earlier }
    }

    pub(super) fn secret_paths(&self) -> Vec<String> {
        self.wanted.secret_paths.iter().map(ValuePath::to_string).collect()
    }

    /// Takes the secret values out of a failure's message.
    pub fn mask(&self, error: Error) -> Error {
        match error {
            Error::Apply { message, is_passing, kind } => {
                Error::Apply { message: self.wanted.secrets().mask(&message), is_passing, kind }
            }
            other => other,
        }
    }
}

impl Delivery {
    /// Cheap enough for every pass: it downloads nothing.
    pub async fn inputs(
        &self,
        installation: &Installation,
        manifests: &Manifests,
        cluster: &Cluster,
    ) -> Result<Inputs, Error> {
        let wanted = self.wanted(installation, cluster).await?;
        let mirrored =
            self.mirrored(&installation.namespace().unwrap_or_default(), &manifests.source).await?;
        let cluster = &*as_admitted(cluster, &installation.spec);
        let (recipe, guard) = (&installation.spec.package.rules.recipe, guard(&installation.spec));
        let variables = Variables::of(cluster).with_values(&wanted.values).with_facts(recipe);
        let mut parts =
            vec![json!(manifests.source), json!(manifests.revision), json!(variables), json!(mirrored)];
        if recipe.shapes_objects() || !guard.is_empty() {
            parts.push(json!([recipe.sources, recipe.filters, recipe.patches, recipe.generators, guard]));
        }
        let id = Digest::of(json!(parts).to_string()).short();
        Ok(Inputs { id, manifests: manifests.clone(), wanted, variables, mirrored, earlier: None })
    }

    /// The objects that the source mirrors, as they are now.
    pub(in crate::delivery) async fn mirrored(
        &self,
        namespace: &str,
        source: &Source,
    ) -> Result<Vec<String>, Error> {
        let Source::Objects(objects) = source else { return Ok(Vec::new()) };
        let home = self.clusters.home(namespace).await?;
        let (mut mirrored, mut size, quota) = (Vec::new(), 0, self.quota(namespace).await?);
        for object in objects {
            let json = Self::mirror(&home, namespace, object).await?;
            size += json.len();
            render::check_size(size, quota).map_err(sources::Error::Content)?;
            work::reserve(COPIES * size).await;
            mirrored.push(json);
        }
        Ok(mirrored)
    }

    /// A copy of the object without what ties it to the appliance.
    async fn mirror(
        home: &Connection,
        namespace: &str,
        Mirrored { api_version, kind, name }: &Mirrored,
    ) -> Result<String, Error> {
        let key = home.locate(ObjectKey::new(api_version, kind, Some(namespace), name), namespace).await?;
        if key.namespace.is_none() {
            return Err(sources::Error::Content(format!(
                "{key} is not in a namespace, so it cannot be mirrored"
            ))
            .into());
        }
        let Some(mut object) = home.get(&key).await? else { return Err(Error::NotMirrored(key)) };
        let mut metadata = json!({"name": name});
        for part in ["labels", "annotations"] {
            let is_portable = |key: &String| {
                ![
                    "kubectl.kubernetes.io/",
                    "deployment.kubernetes.io/",
                    "meta.helm.sh/",
                    "moorage.dev/",
                    "app.kubernetes.io/managed-by",
                ]
                .iter()
                .any(|tool| key.starts_with(tool))
            };
            let mut entries = object["metadata"][part].as_object().cloned().unwrap_or_default();
            entries.retain(|key, _| is_portable(key));
            metadata[part] = entries.into();
        }
        object["metadata"] = metadata;
        if object.text("/spec/clusterIP") != "None"
            && let Some(Value::Object(spec)) =
                object.get_mut("spec").filter(|_| key.group_kind() == ("", "Service"))
        {
            spec.retain(|field, _| !field.starts_with("clusterIP"));
        }
        Ok(object.to_string())
    }

    /// An offering's sources are the owner's. A Sync's are its namespace's, with no more rights than that has.
    pub async fn reader(&self, kind: OwnerKind, namespace: &str, source: &Source) -> Result<Reader, Error> {
        let is_tenants = kind == OwnerKind::Sync;
        let mut login = match source.secret_ref().cloned() {
            Some(secret) if is_tenants => {
                self.login(&crate::api::SecretRef { namespace: Some(namespace.into()), ..secret }).await?
            }
            Some(secret) => self.login(&secret).await?,
            None => self.login_without_secret(),
        };
        if !is_tenants {
            return Ok(Reader { login, ..Reader::default() });
        }
        login.reach = self.clusters.reach(namespace).await?;
        Ok(Reader { namespace: namespace.into(), login, quota: self.quota(namespace).await? })
    }

    /// An empty source is far more often a mistake than a wish to have nothing.
    pub async fn read_source(&self, manifests: &Manifests, reader: &Reader) -> Result<Vec<String>, Error> {
        let objects = match &manifests.source {
            Source::Inline(objects) => {
                let objects = objects.clone();
                work::reserve(objects.iter().map(|object| object.extent().parsed_size()).max().unwrap_or(0))
                    .await;
                let read = |(index, object): (usize, &Values)| {
                    let packed = OBJECT
                        .parse(object.json())
                        .map_err(|excess| excess.to_string())
                        .and_then(manifest::pack);
                    packed.map_err(|problem| sources::Error::Content(format!("inline[{index}]: {problem}")))
                };
                work::compute(move || objects.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>())
                    .await?
                    .concat()
            }
            Source::Objects(_) => Vec::new(),
            source => {
                work::interruptible(self.sources.objects(source, manifests.revision.as_deref(), reader))
                    .await?
            }
        };
        let is_empty =
            objects.is_empty() && !matches!(&manifests.source, Source::Objects(listed) if !listed.is_empty());
        if is_empty && !manifests.allow_empty { Err(Refusal::EmptySource.into()) } else { Ok(objects) }
    }

    pub(in crate::delivery) async fn render(
        &self,
        cluster: &Connection,
        installation: &Installation,
        inputs: &Inputs,
    ) -> Result<Rendered, Error> {
        if let Some(objects) = inputs.earlier.clone() {
            return Ok(Rendered { objects, ..Rendered::default() });
        }
        let size_of = |filled: &Result<(Tidied, _), Error>| {
            filled.as_ref().map_or(0, |(tidied, _)| COPIES * tidied.size)
        };
        let (tidied, notices) = work::measured(self.fill(installation, inputs), size_of).await?;
        Ok(Rendered {
            notices,
            ..render::locate(cluster, tidied, &installation.spec.target_namespace).await?
        })
    }

    /// All of the rendering that needs no cluster.
    async fn fill(
        &self,
        installation: &Installation,
        inputs: &Inputs,
    ) -> Result<(Tidied, Vec<String>), Error> {
        let (spec, namespace) = (&installation.spec, installation.namespace().unwrap_or_default());
        let recipe = spec.package.rules.recipe.clone();
        let further = recipe.sources.iter().cloned().map(Manifests::offered);
        let (mut objects, mut quota) = (Vec::new(), None);
        for manifests in [inputs.manifests.clone()].into_iter().chain(further).collect::<Vec<_>>() {
            let reader = self.reader(spec.owner.kind, &namespace, &manifests.source).await?;
            objects.extend(self.read_source(&manifests, &reader).await?);
            quota = reader.quota;
        }
        // A mirrored object is data, whatever it holds.
        let (guard, mirrored) = (guard(spec).to_vec(), inputs.mirrored.clone());
        let (for_recipe, variables) =
            (Variables::of_recipe(&recipe, &inputs.wanted.values), inputs.variables.clone());
        let filling = work::compute(move || {
            let Prepared { objects, mut generated, notices } =
                recipe::prepare(&recipe, objects, &for_recipe)?;
            for object in guard {
                generated
                    .extend(manifest::pack(json!(object)).map_err(|problem| format!("guard: {problem}"))?);
            }
            generated.extend(mirrored);
            Ok((render::tidy_all(generated, Some(Templates { objects, variables }), quota)?, notices))
        });
        Ok(filling.await.map_err(sources::Error::Content)?)
    }
}

fn guard(spec: &InstallationSpec) -> &[Values] {
    match spec.wishes.guard {
        Guard::Keep => &spec.package.rules.custody.guard,
        Guard::Remove => &[],
    }
}
