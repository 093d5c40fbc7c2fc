//! The list of every route under `/api/v1`. The router and the OpenAPI document are both built from it, so
//! the summaries here are the users' API reference.

use axum::http::Method;
use k8s_openapi::api::core::v1::Secret;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    appliance, audit,
    call::{
        Call,
        Parameter::{self, DryRun, LabelSelector},
    },
    caller::Permission,
    catalog, events, files, fleet, inspect,
    objects::{self, Writable},
    overview, resources,
    route::{ApiResult, EmptyBody, Route},
    secrets, tenants, views,
};
use crate::{
    api::{Addon, Application, Cluster, Installation, SyncObject, Tenant},
    clusters::Kind,
    operations::{
        AdoptAddon, AdoptSync, Approval, Removal, RemovalConfirmation, RollbackPlan, RunAction,
        SupportsRollback,
        channels::{ChannelApproval, DeprecationChange, OnChannel, Promotion},
        clusters::{self, Address},
        diff::Resolvable,
        release::ReleaseOptions,
    },
};

pub(super) fn all() -> Vec<Route> {
    let mut routes = vec![
        Route::get("/openapi.json", "Get this OpenAPI document", async |_: &Call| Ok(super::description())),
        Route::get("/me", "Get the caller's identity and the namespaces that they may view", overview::me),
        Route::get(
            "/problems",
            "List everything that has failed or is waiting, failures first",
            overview::problems,
        )
        .paged()
        .with(Parameter::Namespace),
        Route::get("/timeline", "List when problems opened and cleared, newest first", overview::timeline)
            .paged()
            .with(Parameter::Namespace),
        Route::get("/audit", "List who changed what, newest first", audit::list)
            .paged()
            .with(Parameter::Namespace),
        Route::stream(
            "/events",
            "Stream changes to problems, rollouts and objects",
            "text/event-stream",
            events::stream,
        )
        .with(Parameter::Namespace),
        Route::get(
            "/appliance",
            "Get the appliance's health, backups and certificates",
            appliance::appliance,
        )
        .requiring(Permission::of_owner()),
        Route::get(
            "/namespaces/{namespace}/resources",
            "List the objects of protected kinds, such as cloud resources, on the namespace's clusters",
            resources::list,
        )
        .paged()
        .with(Parameter::Cluster)
        .requiring(Permission::to_view(None)),
        Route::new(
            Method::POST,
            "/namespaces/{namespace}/diff",
            "Show what changed objects would change on the clusters of the namespace's Addons and Syncs",
            files::diff,
        )
        .requiring(Permission::to_view(None))
        .audited(false),
        Route::get("/tenants", "List the Tenants", objects::list::<Tenant>).paged().with(LabelSelector),
        Route::get("/tenants/{name}", "Get one Tenant", objects::get::<Tenant>),
        Route::new(
            Method::POST,
            subresource::<Addon>("secrets"),
            "Store one secret value in a new Secret, and return an entry for the Addon's `valuesFrom`",
            secrets::create,
        )
        .creating()
        .requiring(Permission::to::<Secret>("create")),
        action::<Addon, _, _>(
            "adopt",
            "Manage a released add-on again, or take over an existing Helm release",
            async |call: &Call, how: AdoptAddon| Ok(how.run(&call.operator(), &call.name).await?),
        )
        // Adoption reads the Helm release's values, and stores the secret ones in a Secret.
        .requiring(Permission::to::<Secret>("get")),
        action::<Addon, _, _>(
            "run",
            "Run one of the actions that the add-on's offering defines",
            async |call: &Call, action: RunAction| Ok(action.run(&call.operator(), &call.name).await?),
        ),
        action::<SyncObject, _, _>(
            "adopt",
            "Manage a released Sync again, or take over existing objects",
            async |call: &Call, how: AdoptSync| Ok(how.run(&call.operator(), &call.name).await?),
        ),
        Route::new(
            Method::POST,
            subresource::<Cluster>("claim"),
            "Make this appliance the one that manages the cluster",
            async |call: &Call, claim: clusters::Claim| {
                Ok(clusters::claim(&call.operator(), &call.name, claim).await?)
            },
        )
        .with(DryRun)
        .requiring(Permission::to::<Cluster>("update")),
        Route::new(
            Method::POST,
            subresource::<Cluster>("admission"),
            "Check whether a cluster at the given address may be enrolled",
            async |call: &Call, address: Address| Ok(address.admit(&call.operator(), &call.name).await?),
        )
        .requiring(Permission::to::<Cluster>("create"))
        .audited(false),
    ];
    routes.extend(channel_routes());
    routes.extend(tenants::routes());
    routes.extend(catalog::routes());
    routes.push(fleet::route());
    routes.extend(inspect::routes());
    routes.extend(read_routes::<Installation>());
    routes.extend(crud_routes::<Cluster>());
    routes.extend(crud_routes::<Application>());
    routes.extend(owner_routes::<Addon>());
    routes.extend(owner_routes::<SyncObject>());
    routes
}

/// Returns the routes for releasing an offering's versions. Their responses name tenants, so they are for the
/// appliance owner.
fn channel_routes() -> Vec<Route> {
    fn change<B: DeserializeOwned + JsonSchema + 'static, T: Serialize + JsonSchema>(
        verb: &str,
        summary: &str,
        handler: impl AsyncFn(&Call, B) -> ApiResult<T> + Copy + Send + Sync + 'static,
    ) -> Route {
        Route::new(Method::POST, format!("/catalog/{{name}}/{verb}"), summary, handler).reviewable()
    }
    let routes = [
        Route::get(
            "/catalog/{name}/rollouts",
            "List the latest rollout of each of the offering's channels, with the Addons that it affects",
            async |call: &Call| call.options.page(call.operator().channel_rollouts(&call.name).await?),
        )
        .paged(),
        change(
            "promote",
            "Point a channel at a version, and return the rollout that this begins",
            async |call: &Call, request: Promotion| Ok(call.operator().promote(&call.name, request).await?),
        ),
        change(
            "approve",
            "Approve the next wave of a channel's rollout",
            async |call: &Call, request: ChannelApproval| {
                Ok(call.operator().approve_channel(&call.name, request).await?)
            },
        ),
        change("halt", "Halt a channel's rollout", async |call: &Call, request: OnChannel| {
            Ok(call.operator().halt_channel(&call.name, request).await?)
        }),
        change(
            "resume",
            "Resume a channel's halted rollout, and ignore its failures so far",
            async |call: &Call, request: OnChannel| {
                Ok(call.operator().resume_channel(&call.name, request).await?)
            },
        ),
        change(
            "rollback",
            "Point a channel at its previous version, and downgrade the Addons that have left that version",
            async |call: &Call, request: OnChannel| {
                Ok(call.operator().roll_back_channel(&call.name, request).await?)
            },
        ),
        change(
            "deprecate",
            "Mark a version as deprecated, or remove that mark",
            async |call: &Call, request: DeprecationChange| {
                Ok(call.operator().deprecate(&call.name, request).await?)
            },
        ),
    ];
    routes.map(|route| route.requiring(Permission::of_owner())).into()
}

fn collection<K: Kind>() -> String {
    format!("/namespaces/{{namespace}}/{}", K::plural(&()))
}

/// Returns the path of a subresource of one object.
fn subresource<K: Kind>(rest: &str) -> String {
    format!("{}/{{name}}/{rest}", collection::<K>())
}

/// Returns the routes that list and get a kind's objects.
fn read_routes<K: Kind + JsonSchema>() -> Vec<Route> {
    let kind = K::kind(&());
    vec![
        Route::get(
            format!("/{}", K::plural(&())),
            format!("List the {kind}s in all namespaces"),
            objects::list::<K>,
        )
        .paged()
        .with(LabelSelector),
        Route::get(collection::<K>(), format!("List the {kind}s in a namespace"), objects::list::<K>)
            .paged()
            .with(LabelSelector),
        Route::get(collection::<K>() + "/{name}", format!("Get one {kind}"), objects::get::<K>),
    ]
}

/// Returns the routes that list, get, create, patch and delete a kind's objects.
fn crud_routes<K: Writable>() -> Vec<Route> {
    let kind = K::kind(&());
    let one = collection::<K>() + "/{name}";
    let writing = [
        Route::new(Method::POST, collection::<K>(), format!("Create one {kind}"), objects::create::<K>)
            .creating()
            .with(DryRun),
        Route::new(
            Method::PATCH,
            &one,
            format!("Update one {kind} with a JSON merge patch"),
            objects::patch::<K>,
        )
        .reviewable(),
        Route::new(Method::DELETE, &one, format!("Delete one {kind}"), objects::delete::<K>).reviewable(),
    ];
    read_routes::<K>().into_iter().chain(writing).collect()
}

/// Returns a POST route that changes one object. It supports dry runs, and needs the permission to update the
/// object.
fn action<K: Kind, B: DeserializeOwned + JsonSchema + 'static, T: Serialize + JsonSchema>(
    verb: &str,
    summary: &str,
    handler: impl AsyncFn(&Call, B) -> ApiResult<T> + Copy + Send + Sync + 'static,
) -> Route {
    Route::new(Method::POST, subresource::<K>(verb), summary, handler)
        .reviewable()
        .requiring(Permission::to::<K>("update"))
}

/// Returns all the routes that Addons and Syncs have in common.
fn owner_routes<P: Resolvable + SupportsRollback + Writable>() -> Vec<Route> {
    let kind = P::KIND;
    let reads = [
        Route::get(
            subresource::<P>("history"),
            format!("List the {kind}'s history, newest first"),
            views::history::<P>,
        )
        .paged(),
        Route::get(
            subresource::<P>("records"),
            format!("List what the {kind} last deployed on each cluster"),
            views::records::<P>,
        )
        .paged(),
        Route::get(
            subresource::<P>("diff"),
            format!("Show how each cluster differs from the {kind}'s spec"),
            views::diff::<P>,
        ),
        Route::stream(
            subresource::<P>("kit"),
            &format!("Download the {kind}'s handover kit, including secret values"),
            "application/gzip",
            views::kit::<P>,
        )
        .with(Parameter::Cluster)
        .requiring(Permission::to::<Secret>("get"))
        .audited(true),
    ];
    let changes = [
        Route::new(
            Method::POST,
            subresource::<P>("diff"),
            format!("Show what a proposed spec for the {kind} would change"),
            views::diff_to::<P>,
        )
        .requiring(Permission::to::<P>("update"))
        .audited(false),
        action::<P, _, _>(
            "pause",
            &format!("Pause the {kind}: keep reporting its status, but change nothing"),
            async |call: &Call, EmptyBody {}| Ok(call.operator().pause::<P>(&call.name).await?),
        ),
        action::<P, _, _>(
            "resume",
            &format!("Resume managing a paused {kind}"),
            async |call: &Call, EmptyBody {}| Ok(call.operator().resume::<P>(&call.name).await?),
        ),
        action::<P, _, _>(
            "rollback",
            &format!("Roll the {kind}'s spec back to the last good one"),
            async |call: &Call, rewind: RollbackPlan| {
                Ok(call.operator().roll_back::<P>(&call.name, rewind).await?)
            },
        ),
        action::<P, _, _>(
            "retry",
            &format!("Retry the {kind}'s failed change"),
            async |call: &Call, EmptyBody {}| Ok(call.operator().retry::<P>(&call.name).await?),
        ),
        action::<P, _, _>(
            "approve",
            &format!("Approve the next wave of the {kind}'s rollout"),
            async |call: &Call, approval: Approval| {
                Ok(approval.run::<P>(&call.operator(), &call.name).await?)
            },
        ),
        action::<P, _, _>(
            "confirm-removal",
            &format!("Allow the {kind} to be uninstalled from the clusters that it no longer selects"),
            async |call: &Call, confirmation: RemovalConfirmation| {
                Ok(confirmation.run::<P>(&call.operator(), &call.name).await?)
            },
        ),
        action::<P, _, _>(
            "release",
            &format!("Stop managing the {kind} without uninstalling it, and return the plan for doing so"),
            async |call: &Call, terms: ReleaseOptions| {
                Ok(terms.run::<P>(&call.operator(), &call.name).await?)
            },
        ),
        action::<P, _, _>(
            "uninstall",
            &format!("Uninstall the {kind} from some clusters, or uninstall it from all and delete it"),
            async |call: &Call, removal: Removal| Ok(removal.run::<P>(&call.operator(), &call.name).await?),
        )
        .requiring(Permission::to::<P>("delete")),
    ];
    crud_routes::<P>()
        .into_iter()
        .chain(reads.map(|route| route.requiring(Permission::to::<P>("get"))))
        .chain(changes)
        .collect()
}
