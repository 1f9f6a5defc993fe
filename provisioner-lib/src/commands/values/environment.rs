//! The driver's variables.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::EnvVar;

use super::{
    draft::{Draft, NEEDLESS, UNKNOWN},
    stock::{Stock, is_replaced},
};

const PLUMBING: &[&str] =
    &["ADDRESS", "AWS_SAGEMAKER_ENDPOINT", "CSI_ENDPOINT", "CSI_NODE_NAME", "ENABLE_VAC_FALLBACK"];
const SECRET: &str =
    "NOT carried over, since it may be a secret (put it in a Secret, and name that in extraEnv)";
const UNREAD: &str = "NOT carried over, since nothing here reads it";

pub(super) fn carry(stock: &mut Stock, draft: &mut Draft) {
    let variables = stock.plugin.env.take().unwrap_or_default();
    let sources = stock.plugin.env_from.take().unwrap_or_default();
    for sidecar in stock.pod.containers.iter_mut().filter(|it| is_replaced(it)) {
        for variable in sidecar.env.take().into_iter().flatten() {
            if !PLUMBING.contains(&variable.name.as_str()) && !variables.contains(&variable) {
                draft.omit(UNKNOWN, format!("{} of {}", variable.name, sidecar.name));
            }
        }
        sidecar.env_from.take_if(|own| *own == sources);
    }

    let mut kept = keep(variables, draft);
    let region = take(&mut kept, &["AWS_REGION", "AWS_DEFAULT_REGION"], is_region);
    if region.is_none() && !kept.iter().any(|it| it.name.ends_with("_REGION")) {
        match Vec::from_iter(&stock.node_regions)[..] {
            [region] if is_region(region) => {
                draft.set("region", region);
                draft.note("the region is that of the nodes' labels");
            }
            _ => draft.note("set region: neither the Deployment nor the nodes' labels give one"),
        }
    }
    draft.set("region", region);
    let fips = take(&mut kept, &["AWS_USE_FIPS_ENDPOINT"], |it| it.eq_ignore_ascii_case("true"));
    draft.set("fips", fips.map(|_| true));
    carry_proxy(&mut kept, !sources.is_empty(), draft);
    draft.set("extraEnv", kept);
    draft.set("envFrom", sources);
}

fn carry_proxy(kept: &mut Vec<EnvVar>, has_unseen_variables: bool, draft: &mut Draft) {
    let lists = kept.iter().filter(|it| it.name.eq_ignore_ascii_case("no_proxy"));
    let lists = Vec::from_iter(lists.map(|it| it.value.as_deref().filter(|it| !it.contains("$("))));
    for entry in lists.iter().flatten().flat_map(|list| list.split(',')).map(str::trim) {
        if entry != "*" && entry.contains('*') || entry.matches(':').count() == 1 {
            draft.omit("in NO_PROXY, where a port or a wildcard matches nothing here", entry);
        }
    }
    // The chart's own NO_PROXY would hide one that comes from elsewhere.
    if lists.contains(&None) || lists.is_empty() && has_unseen_variables {
        return;
    }
    let url = take(kept, &["HTTPS_PROXY", "https_proxy"], |_| true);
    take(kept, &["HTTP_PROXY", "http_proxy"], |it| Some(it) == url.as_deref());
    let direct = take(kept, &["NO_PROXY", "no_proxy"], |_| true);
    let proxy = [("url", url), ("noProxy", direct)].into_iter();
    draft.set("proxy", BTreeMap::from_iter(proxy.filter_map(|(key, it)| Some((key, it?)))));
}

/// Those that have a use here and may be printed. Of two with one name the later counts.
fn keep(variables: Vec<EnvVar>, draft: &mut Draft) -> Vec<EnvVar> {
    let mut kept: Vec<EnvVar> = Vec::new();
    // From the last, since a variable may be there for a later one to refer to.
    for variable in variables.into_iter().rev() {
        let name = variable.name.as_str();
        let reference = format!("$({name})");
        let values = kept.iter().filter_map(|later| later.value.as_deref());
        let users: Vec<_> = values.filter(|value| value.contains(&reference)).collect();
        let is_referred_to = draft.refers_to(name) || !users.is_empty();
        let is_login = users.iter().any(|url| url.contains('@'));
        let is_read = name.starts_with("AWS_")
            || name.starts_with("SSL_CERT_")
            || name.to_uppercase().ends_with("_PROXY");
        if PLUMBING.contains(&name) && !is_referred_to {
            draft.omit(NEEDLESS, name);
        } else if !is_read && !is_referred_to {
            draft.omit(UNREAD, name);
        } else if variable.value.as_ref().is_some_and(|it| is_login || may_be_secret(name, it)) {
            draft.omit(SECRET, name);
        } else if !kept.iter().any(|later| later.name == name) {
            kept.push(variable);
        }
    }
    kept.reverse();
    kept
}

fn may_be_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let is_path = name.ends_with("_FILE") || name.ends_with("_URI");
    let sounds_secret =
        ["SECRET", "TOKEN", "PASS", "KEY", "AUTH"].iter().any(|it| name.contains(it));
    // A URL's password may itself be a reference to another variable.
    let has_password = value.rsplit_once('@').is_some_and(|(user, _)| !user.ends_with(')'));
    sounds_secret && !is_path || has_password
}

/// Removes the variables of these names whose values are text that `fits`, and returns the first
/// name's. One that refers to another stays where it is, after that one.
fn take(all: &mut Vec<EnvVar>, names: &[&str], fits: impl Fn(&str) -> bool) -> Option<String> {
    let mut found = None;
    for name in names {
        let Some(position) = all.iter().position(|it| it.name == *name) else { continue };
        let value = all[position].value.as_deref();
        if !value.is_some_and(|value| fits(value) && !value.contains("$(")) {
            break;
        }
        found = found.or(all.remove(position).value);
    }
    found
}

/// As the chart's schema has it.
fn is_region(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase());
    text.rsplit_once('-').is_some_and(|(words, number)| {
        words.contains('-') && words.split('-').all(is_word) && number.parse::<u8>().is_ok()
    })
}
