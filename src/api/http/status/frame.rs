//! What all pages share: the document around them, and links. Links are relative, so that they work behind a proxy
//! that adds a prefix.

use std::sync::LazyLock;

use axum::{
    http::{Uri, header},
    response::{Html, IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::{STYLE, date};
use crate::{engine::service::Service, model::unix_seconds};

const REFRESH_SECONDS: u32 = 10;
const SCRIPT: &str = include_str!("refresh.js");

static POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; script-src 'sha256-{}'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        BASE64_STANDARD.encode(Sha256::digest(SCRIPT))
    )
});

pub(super) struct Frame {
    /// The way from this page to `/`: `../../` from `/workloads/shop/worker`.
    pub root: String,
}

impl Frame {
    pub fn new(uri: &Uri) -> Self {
        let depth = uri.path().matches('/').count().saturating_sub(1);
        Self { root: if depth == 0 { "./".to_owned() } else { "../".repeat(depth) } }
    }

    pub fn page_of(&self, workload: &str) -> String {
        format!("{}workloads/{}", self.root, path(workload))
    }

    pub fn days_of(&self, workload: &str) -> String {
        format!(
            "{}report?{}",
            self.root,
            form_urlencoded::Serializer::new(String::new()).append_pair("workload", workload).finish()
        )
    }

    pub fn history_of(&self, workload: &str) -> String {
        format!("{}v1/workloads/{}/history", self.root, path(workload))
    }

    /// A page that renews each of its `data-live` elements, under the notice of a refused config if there is one.
    pub fn live(&self, title: &str, service: &Service, main: &Markup) -> Response {
        let problems = service.config_problems.lock().as_ref().map(|problems| format!("{problems:#}"));
        let head = html! { noscript { meta http-equiv="refresh" content=(REFRESH_SECONDS); } };
        let body = html! {
            (self.header(&html! {
                span.faint #clock data-live {
                    "This replica, version " (env!("CARGO_PKG_VERSION")) ", at " (date(unix_seconds())) " UTC"
                }
            }))
            main {
                section.failed #offline role="alert" hidden { "This page is out of date: its last renewal failed." }
                div #config data-live {
                    @if let Some(problems) = problems {
                        section.failed {
                            h2 { "The config file was not reloaded" }
                            p { "The last good one stays in use." }
                            @for problem in problems.lines().take(20) { p.warning { (problem) } }
                        }
                    }
                }
                (main)
            }
            script data-seconds=(REFRESH_SECONDS) { (PreEscaped(SCRIPT)) }
        };
        document(title, &head, &body)
    }

    /// A page that tells nothing of the service, for a caller without the token.
    pub fn still(&self, title: &str, main: &Markup) -> Response {
        document(title, &html! {}, &html! { (self.header(&html! {})) main { (main) } })
    }

    fn header(&self, aside: &Markup) -> Markup {
        html! { header { b { "jobweir" } nav aria-label="Pages" { a href=(self.root) { "Workloads" } a href={ (self.root) "report" } { "Report" } } (aside) } }
    }
}

fn document(title: &str, head: &Markup, body: &Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) " – jobweir" }
                style { (PreEscaped(STYLE)) }
                (head)
            }
            body { (body) }
        }
    };
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY.as_str()), (header::CACHE_CONTROL, "no-store")];
    (headers, Html(page.into_string())).into_response()
}

/// `shop/worker` keeps its slash. A trigger may claim any name, and a browser would resolve `shop/..`, so that one
/// becomes `shop%2F..`.
fn path(workload: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('/');
    let escaped = |text| utf8_percent_encode(text, ESCAPED);
    match workload.split_once('/') {
        Some((namespace, name)) if is_plain(namespace) && is_plain(name) => {
            format!("{}/{}", escaped(namespace), escaped(name))
        }
        _ => escaped(workload).to_string(),
    }
}
