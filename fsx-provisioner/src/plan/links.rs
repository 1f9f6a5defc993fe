//! The links that one claim gets: its class's, with the claim's names in their paths.

use provisioner_lib::{Error, ProvisionRequest, parameters::Mistake};

use super::parameters::links::{KEY, parse};
use crate::model::{Ends, LinkOrder};

const VOLUME: &str = "${pv.name}";
const NAMESPACE: &str = "${pvc.namespace}";
const CLAIM: &str = "${pvc.name}";
const MAX_DIRECTORY_CHARS: usize = 4096;
const MAX_S3_CHARS: usize = 4357;

pub fn links(request: &ProvisionRequest) -> Result<Vec<LinkOrder>, Error> {
    let (class, claim) = (request.class(), request.claim());
    let Some(yaml) = class.parameters.get(KEY).filter(|yaml| !yaml.trim().is_empty()) else {
        return Ok(Vec::new());
    };
    let names =
        [(VOLUME, request.volume_name()), (NAMESPACE, &claim.namespace), (CLAIM, &claim.name)];
    parse(yaml)
        .and_then(|links| fill_in(links, &names))
        .map_err(|mistake| Error::invalid(format!("StorageClass {}: {KEY}: {mistake}", class.name)))
}

/// A warning for each of a class's links that exports where another claim's would.
pub fn shared_exports(templates: &[LinkOrder]) -> impl Iterator<Item = String> {
    // In one part, `a-b` and `c` would read as `a` and `b-c` do.
    let is_apart = |part: &str| part.contains(NAMESPACE) && !part.contains(CLAIM);
    let is_own = move |path: &str| {
        path.contains(VOLUME) || path.split('/').any(is_apart) && path.contains(CLAIM)
    };
    let exports = templates.iter().filter(|link| !link.export_events.is_empty());
    exports.map(|link| &link.ends.s3).filter(move |path| !is_own(path)).map(|path| {
        format!(
            "several claims can export to {path}, and overwrite or delete each other's objects; \
             put {VOLUME}, or {NAMESPACE}/{CLAIM}, in that dataRepositoryPath"
        )
    })
}

fn fill_in(mut links: Vec<LinkOrder>, names: &[(&str, &str)]) -> Result<Vec<LinkOrder>, Mistake> {
    for (number, link) in (1..).zip(&mut links) {
        link.ends = ends(&link.ends, names).map_err(|it| format!("link {number}: {it}"))?;
    }
    for (index, link) in links.iter().enumerate() {
        links[..index].iter().try_for_each(|earlier| check_apart(&earlier.ends, &link.ends))?;
    }
    Ok(links)
}

fn ends(template: &Ends, names: &[(&str, &str)]) -> Result<Ends, Mistake> {
    if bucket(&template.s3).contains(CLAIM) {
        return Err(format!(
            "dataRepositoryPath has {CLAIM} in its bucket, which would let a claim's owner choose one"
        )
        .into());
    }
    let directory = path(&template.directory, names, MAX_DIRECTORY_CHARS)
        .map_err(|mistake| format!("fileSystemPath {mistake}"))?;
    let s3 = path(&template.s3, names, MAX_S3_CHARS)
        .map_err(|mistake| format!("dataRepositoryPath {mistake}"))?;
    if ["//", "/./", "/../"].iter().any(|step| directory.contains(step)) {
        return Err(format!("fileSystemPath {directory:?} has an empty, . or .. part").into());
    }
    if !bucket(&s3).chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err(format!("dataRepositoryPath {s3:?} does not name a bucket").into());
    }
    Ok(Ends { directory, s3 })
}

/// Kubernetes allows no `$` in a name, so what is put in is never taken for a variable.
fn path(template: &str, names: &[(&str, &str)], max_chars: usize) -> Result<String, Mistake> {
    let fill = |path: String, (variable, name): &(&str, &str)| path.replace(variable, name);
    let path = names.iter().fold(template.to_owned(), fill);
    let problem = if path.chars().count() > max_chars {
        format!("has over {max_chars} characters")
    } else if path.contains("${") || path.contains("{{") {
        format!("{template:?} has a variable other than {VOLUME}, {NAMESPACE} and {CLAIM}")
    } else if path.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
        format!("{template:?} has a control character")
    } else {
        return Ok(path);
    };
    Err(problem.into())
}

fn check_apart(one: &Ends, other: &Ends) -> Result<(), Mistake> {
    let pairs = [
        ("fileSystemPath", &one.directory, &other.directory),
        ("dataRepositoryPath", &one.s3, &other.s3),
    ];
    match pairs.into_iter().find(|(_, a, b)| a.starts_with(*b) || b.starts_with(*a)) {
        Some((field, a, b)) => Err(format!("the {field}s {a:?} and {b:?} overlap").into()),
        None => Ok(()),
    }
}

fn bucket(path: &str) -> &str {
    path.split('/').nth(2).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(directory: &str, s3: &str, rest: &str) -> String {
        format!("- {{fileSystemPath: \"{directory}\", dataRepositoryPath: \"{s3}\", {rest}}}\n")
    }

    fn read(yaml: &str) -> Result<Vec<LinkOrder>, Mistake> {
        fill_in(parse(yaml)?, &[(VOLUME, "pvc-1"), (NAMESPACE, "team"), (CLAIM, "data")])
    }

    #[test]
    fn paths_name_the_claim_and_only_whole_parts_overlap() {
        let yaml = link("/a", "S3://b-${pvc.namespace}/${pvc.name}", "")
            + &link("/ab/${pv.name}/", "s3://b-team/data2/", "");
        let ends = read(&yaml).unwrap().into_iter().map(|link| link.ends.to_string());
        assert_eq!(
            Vec::from_iter(ends),
            ["/a/ to s3://b-team/data/", "/ab/pvc-1/ to s3://b-team/data2/"]
        );
    }

    #[test]
    fn a_refusal_names_its_field() {
        let first = link("/a", "s3://b/data", "");
        for (yaml, cause) in [
            ("s3://b".into(), "not a YAML list"),
            ("- fileSystemPath: /a".into(), "dataRepositoryPath"),
            (link("/a", "s3://b", "deleteDataInFileSystem: true"), "deleteDataInFileSystem"),
            (link("/a", "s3://b", "s3: {autoExportPolicy: {event: [NEW]}}"), "event"),
            (link("/a", "s3://b", "s3: {autoExportPolicy: {events: [ALL]}}"), "autoExportPolicy"),
            (link("/a", "s3://b", "importedFileChunkSize: 512001"), "from 1 to 512000"),
            (link("a", "s3://b", ""), "does not begin with /"),
            (link("/a/../b", "s3://b", ""), ".. part"),
            (link("/a\\n", "s3://b", ""), "control character"),
            (link(&"/a".repeat(2049), "s3://b", ""), "over 4096"),
            (link("/a", "b/data", ""), "s3://bucket"),
            (link("/a", "s3://a b", ""), "does not name a bucket"),
            (link("/a", "s3://${pvc.name}", ""), "choose one"),
            (link("/a", "s3://b/${pvc.uid}", ""), "a variable other than"),
            (link("/a", "s3://b/{{ .PVCName }}", ""), "a variable other than"),
            (first.clone() + &link("/", "s3://c", ""), "fileSystemPaths"),
            (first.clone() + &link("/a/", "s3://c", ""), "fileSystemPaths"),
            (first.clone() + &link("/b", "s3://b/${pvc.name}/x", ""), "dataRepositoryPaths"),
            (first.repeat(9), "FSx allows 8"),
        ] {
            let problem = read(&yaml).expect_err(&yaml).to_string();
            assert!(problem.contains(cause), "{yaml}: {problem}");
        }
    }

    #[test]
    fn an_export_is_shared_unless_its_path_tells_claims_apart() {
        let export = "s3: {autoExportPolicy: {events: [new]}}";
        for (path, rest, warnings) in [
            ("s3://b/all", export, 1),
            ("s3://b/${pvc.name}", export, 1),
            ("s3://b/${pvc.namespace}/${pvc.name}", export, 0),
            ("s3://b/${pvc.namespace}-${pvc.name}", export, 1),
            ("s3://b/${pv.name}", export, 0),
            ("s3://b/all", "s3: {autoImportPolicy: {events: [NEW]}}", 0),
        ] {
            let links = parse(&link("/a", path, rest)).unwrap();
            assert_eq!(shared_exports(&links).count(), warnings, "{path}");
        }
    }
}
