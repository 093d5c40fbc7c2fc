//! Reads the sources of an Installation's manifests: Git and other downloads, inline objects, and objects
//! mirrored from the appliance. It applies the offering's recipe and passes the objects to `manifests`.
//! `sources::manifests` does the downloading.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::manifests::{self as render, Normalised, Rendered, Templates};
use crate::{
    api::{
        Cluster, Guard, Installation, InstallationSpec, Manifests, MirroredObject, OwnerKind, Source,
        UnfinishedChange, Values,
    },
    clusters::Connection,
    crypto::digest::Digest,
    delivery::{
        Delivery, DesiredState, Error, Refusal, Target, Update,
        desired_state::{ManifestInputs, Origin},
        recipe::{self, Prepared},
        values::Variables,
    },
    manifest::{self, Fields, ObjectKey, limits::OBJECT},
    plan::values::Tree,
    sources::manifests::{self, Requester},
    work,
};

/// How many copies of a source's text are in memory while it is recorded and applied.
const COPIES: usize = 4;

impl Target<'_> {
    pub(super) async fn render_manifests(&self, desired: &DesiredState) -> Result<Update, Error> {
        let rendered = match desired.manifests.as_ref().map(|inputs| &inputs.origin) {
            Some(Origin::Source { manifests, variables, mirrored }) => {
                let size_of = |filled: &Result<(Normalised, _), Error>| {
                    filled.as_ref().map_or(0, |(normalised, _)| COPIES * normalised.size)
                };
                let filling = self.delivery.read_and_fill(
                    self.installation,
                    manifests,
                    &desired.values,
                    variables,
                    mirrored,
                );
                let (normalised, notices) = work::measured(filling, size_of).await?;
                let namespace = &self.installation.spec.target_namespace;
                Rendered {
                    notices,
                    ..render::resolve_namespaces(&self.applier.cluster, normalised, namespace).await?
                }
            }
            Some(Origin::Record(objects)) => Rendered { objects: objects.clone(), ..Rendered::default() },
            None => return Err(Refusal::PackageTypeChanged.into()),
        };
        // The kind of change and its revision are set later, when the update is compared with the record.
        let mut update = Update::new(self.installation, UnfinishedChange::default());
        update.set_objects(rendered.objects);
        update.unserved_kind = rendered.unserved;
        update.notices = rendered.notices;
        Ok(update)
    }
}

impl Delivery {
    /// Returns the inputs of plain manifests, or `None` for a chart. It downloads nothing.
    pub(super) async fn inputs(
        &self,
        installation: &Installation,
        cluster: &Cluster,
        values: &Tree,
    ) -> Result<Option<Box<ManifestInputs>>, Error> {
        let Some(manifests) = installation.spec.package.manifests.clone() else { return Ok(None) };
        let mirrored =
            self.mirrored(&installation.namespace().unwrap_or_default(), &manifests.source).await?;
        let recipe = &installation.spec.package.rules.recipe;
        let guard = guard(&installation.spec);
        let variables = Variables::of(cluster).with_values(values).with_facts(recipe);
        let mut parts =
            vec![json!(manifests.source), json!(manifests.revision), json!(variables), json!(mirrored)];
        if recipe.changes_objects() || !guard.is_empty() {
            parts.push(json!([recipe.sources, recipe.filters, recipe.patches, recipe.generators, guard]));
        }
        let id = Digest::of(json!(parts).to_string()).short();
        Ok(Some(ManifestInputs { id, origin: Origin::Source { manifests, variables, mirrored } }.into()))
    }

    /// Returns the current content of the objects that the source mirrors from the appliance.
    pub(in crate::delivery) async fn mirrored(
        &self,
        namespace: &str,
        source: &Source,
    ) -> Result<Vec<String>, Error> {
        let Source::Objects(objects) = source else { return Ok(Vec::new()) };
        let connection = self.clusters.connect_in_namespace(namespace).await?;
        let mut mirrored = Vec::new();
        let mut size = 0;
        let quota = self.quota(namespace).await?;
        for object in objects {
            let json = Self::mirror(&connection, namespace, object).await?;
            size += json.len();
            render::check_size(size, quota).map_err(manifests::Error::Content)?;
            work::reserve(COPIES * size).await;
            mirrored.push(json);
        }
        Ok(mirrored)
    }

    /// Returns a copy of the object without the fields that are specific to the appliance.
    async fn mirror(
        connection: &Connection,
        namespace: &str,
        MirroredObject { api_version, kind, name }: &MirroredObject,
    ) -> Result<String, Error> {
        let key = connection
            .resolve_namespace(ObjectKey::new(api_version, kind, Some(namespace), name), namespace)
            .await?;
        if key.namespace.is_none() {
            return Err(manifests::Error::Content(format!(
                "{key} is not in a namespace, so it cannot be mirrored"
            ))
            .into());
        }
        let Some(mut object) = connection.get(&key).await? else {
            return Err(Error::MirroredObjectMissing(key));
        };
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

    /// Returns the credentials and limits for reading a source. An offering's sources are read with the
    /// appliance owner's rights, and a Sync's with only the rights of its namespace.
    pub async fn reader(
        &self,
        kind: OwnerKind,
        namespace: &str,
        source: &Source,
    ) -> Result<Requester, Error> {
        let is_tenants = kind == OwnerKind::Sync;
        let mut login = match source.secret_ref().cloned() {
            Some(secret) if is_tenants => {
                self.login(&crate::api::SecretRef { namespace: Some(namespace.into()), ..secret }).await?
            }
            Some(secret) => self.login(&secret).await?,
            None => self.login_without_secret(),
        };
        if !is_tenants {
            return Ok(Requester { login, ..Requester::default() });
        }
        login.egress_policy = self.clusters.egress_policy(namespace).await?;
        let quota = self.quota(namespace).await?;
        Ok(Requester { namespace: namespace.into(), login, quota, ..Requester::default() })
    }

    /// Returns a source's objects. An empty source is refused unless `allowEmpty` is set, because it is
    /// usually a mistake.
    pub async fn read_source(&self, manifests: &Manifests, reader: &Requester) -> Result<Vec<String>, Error> {
        let objects = match &manifests.source {
            Source::Inline(objects) => {
                let objects = objects.clone();
                work::reserve(
                    objects.iter().map(|object| object.json_size().parsed_size()).max().unwrap_or(0),
                )
                .await;
                let read = |(index, object): (usize, &Values)| {
                    let packed = OBJECT
                        .parse(object.json())
                        .map_err(|excess| excess.to_string())
                        .and_then(manifest::compact_document);
                    packed.map_err(|problem| manifests::Error::Content(format!("inline[{index}]: {problem}")))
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

    /// Does the part of rendering that needs no cluster: reads the sources, applies the recipe and fills in
    /// placeholders.
    async fn read_and_fill(
        &self,
        installation: &Installation,
        first: &Manifests,
        values: &Tree,
        variables: &Variables,
        mirrored: &[String],
    ) -> Result<(Normalised, Vec<String>), Error> {
        let spec = &installation.spec;
        let namespace = installation.namespace().unwrap_or_default();
        let recipe = spec.package.rules.recipe.clone();
        let further = recipe.sources.iter().cloned().map(Manifests::for_offering);
        let mut objects = Vec::new();
        let mut quota = None;
        for manifests in [first.clone()].into_iter().chain(further).collect::<Vec<_>>() {
            let reader = self.reader(spec.owner.kind, &namespace, &manifests.source).await?;
            objects.extend(self.read_source(&manifests, &reader).await?);
            quota = reader.quota;
        }
        // Mirrored objects are data, so they join the generated objects, whose placeholders are not filled
        // in.
        let guard = guard(spec).to_vec();
        let mirrored = mirrored.to_vec();
        let for_recipe = Variables::of_recipe(&recipe, values);
        let variables = variables.clone();
        let filling = work::compute(move || {
            let Prepared { objects, mut generated, notices } =
                recipe::prepare(&recipe, objects, &for_recipe)?;
            for object in guard {
                generated.extend(
                    manifest::compact_document(json!(object))
                        .map_err(|problem| format!("guard: {problem}"))?,
                );
            }
            generated.extend(mirrored);
            Ok((render::normalise_all(generated, Some(Templates { objects, variables }), quota)?, notices))
        });
        Ok(filling.await.map_err(manifests::Error::Content)?)
    }
}

fn guard(spec: &InstallationSpec) -> &[Values] {
    match spec.user_values.guard {
        Guard::Keep => &spec.package.rules.protection.guard,
        Guard::Remove => &[],
    }
}
