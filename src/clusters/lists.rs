//! Listing objects of any kind. One that cannot be read is there [by its metadata](decode::untyped).

use http::Method;
use serde_json::Value;

use super::{
    Connection, Error, Query, answer,
    connection::{METADATA_LIST, WHOLE, path},
    if_found,
    pages::Pages,
    request::Request,
};
use crate::{
    manifest::limits::{ANY_SIZE, TENANTS_OBJECTS},
    plan::decode::{self, Unreadable},
    support::{
        extent::{Extent, Limit},
        work,
    },
};

const PAGE: usize = 250;

impl Connection {
    /// For all that is held of this cluster's objects at once.
    pub fn limit_on_objects(&self) -> Limit {
        if self.credentials().restricted_namespace().is_some() { TENANTS_OBJECTS } else { ANY_SIZE }
    }

    /// Fails if there are more than `most`. A kind that is not served has no objects.
    pub async fn list(&self, query: &Query, most: usize) -> Result<Vec<Value>, Error> {
        self.gather(query, WHOLE, most).await
    }

    /// Fails too, with its name, if one cannot be read. For when a part of an object is worse than no answer.
    pub async fn list_whole(&self, query: &Query, most: usize) -> Result<Vec<Value>, Error> {
        let objects = self.list(query, most).await?;
        objects.iter().try_for_each(decode::require_readable)?;
        Ok(objects)
    }

    pub async fn list_metadata(&self, query: &Query, most: usize) -> Result<Vec<Value>, Error> {
        self.gather(query, METADATA_LIST, most).await
    }

    /// Like `list`, for when there may be too many to hold.
    pub async fn scan(&self, query: &Query, mut visit: impl FnMut(Value)) -> Result<(), Error> {
        self.each(query, WHOLE, |object| {
            visit(object);
            Ok(0)
        })
        .await
    }

    pub async fn scan_metadata(&self, query: &Query, mut visit: impl FnMut(&Value)) -> Result<(), Error> {
        self.each(query, METADATA_LIST, |object| {
            visit(&object);
            Ok(0)
        })
        .await
    }

    /// Like `scan`, with each object as the server has sent it.
    pub async fn scan_json(&self, query: &Query, mut visit: impl FnMut(&str)) -> Result<(), Error> {
        let Some(request) = if_found(self.listing(query, WHOLE).await)? else { return Ok(()) };
        let mut pages = Pages::new(request, Some(PAGE));
        while let Some(page) = if_found(pages.next(self).await)?.flatten() {
            for json in page.items {
                visit(&json);
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    pub async fn count_nodes(&self) -> Result<i64, Error> {
        self.host().count("v1", "Node").await
    }

    /// How many objects of a kind there are, without reading them.
    pub async fn count(&self, api_version: &str, kind: &str) -> Result<i64, Error> {
        let request = self.listing(&Query::all(api_version, kind), METADATA_LIST).await?;
        let page = Pages::new(request, Some(1)).next(self).await?;
        Ok(page.map_or(0, |page| page.metadata.remaining_item_count.saturating_add(page.items.len() as i64)))
    }

    async fn gather(&self, query: &Query, accept: &'static str, most: usize) -> Result<Vec<Value>, Error> {
        let (mut objects, mut size, limit) = (Vec::new(), 0, self.limit_on_objects());
        let add = |object| {
            size += Extent::of(&object).parsed_size();
            let what = || format!("the list of each {}", query.kind);
            limit
                .check_size(size)
                .map_err(|excess| Unreadable { what: what(), problem: excess.to_string() })?;
            objects.push(object);
            if objects.len() > most { Err(Error::TooMany(most)) } else { Ok(size) }
        };
        self.each(query, accept, add).await?;
        Ok(objects)
    }

    /// `take` returns how much memory it holds by then.
    async fn each(
        &self,
        query: &Query,
        accept: &'static str,
        mut take: impl FnMut(Value) -> Result<usize, Error>,
    ) -> Result<(), Error> {
        let Some(request) = if_found(self.listing(query, accept).await)? else { return Ok(()) };
        let mut pages = Pages::new(request, Some(PAGE));
        while let Some(page) = if_found(pages.next(self).await)?.flatten() {
            for json in page.items {
                let mut object = answer::parse(json, decode::untyped).await?;
                query.name_kind_of(&mut object);
                work::reserve(take(object)?).await;
            }
        }
        Ok(())
    }

    pub(super) async fn listing(&self, query: &Query, accept: &'static str) -> Result<Request, Error> {
        let resource = self.resource(&query.api_version, &query.kind).await?;
        Ok(Request::new(
            Method::GET,
            path(&query.api_version, self.scope(query, &resource), &[&resource.name]),
        )
        .query("labelSelector", &query.labels)
        .query("fieldSelector", &query.fields)
        .accept(accept))
    }
}

impl Query {
    /// Lists of built-in kinds, and of metadata, do not say what their items are.
    pub(super) fn name_kind_of(&self, object: &mut Value) {
        (object["apiVersion"], object["kind"]) =
            (self.api_version.as_str().into(), self.kind.as_str().into());
    }
}
