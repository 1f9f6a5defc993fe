//! Which file of a crate imports which.
//!
//! An import leads to the file that defines the item, through any re-exports. A re-export is not
//! itself an import, and code under `#[cfg(test)]` is left out.

use std::collections::{BTreeMap, BTreeSet};

use syn::{
    Attribute, ImplItem, Item, ItemUse, UseTree, Visibility,
    visit::{self, Visit},
};

/// The segments of a path.
type Path = Vec<String>;

/// Each file, by its path under `src`, with the other files that it imports.
pub type Imports = BTreeMap<String, BTreeSet<String>>;

/// Reads a crate from its root file. `read` gives a file's text, if there is such a file.
pub fn imports(root: &str, read: impl Fn(&str) -> Option<String>) -> Imports {
    let mut modules = Modules::default();
    let text = read(root).unwrap_or_else(|| panic!("there is no {root}"));
    modules.load(Vec::new(), root, &parse(root, &text), &read);

    let mut imports = Imports::new();
    for (at, module) in &modules.0 {
        let targets = module.mentions.iter().filter_map(|path| modules.resolve(at, path, 0));
        let files = targets.map(|target| modules.0[&target.module].file.clone());
        let others = files.filter(|file| *file != module.file);
        imports.entry(module.file.clone()).or_default().extend(others);
    }
    imports
}

fn parse(file: &str, text: &str) -> Vec<Item> {
    syn::parse_file(text).unwrap_or_else(|error| panic!("{file}: {error}")).items
}

#[derive(Default)]
struct Modules(BTreeMap<Path, Module>);

#[derive(Default)]
struct Module {
    file: String,
    /// The names of its functions, types and constants.
    items: BTreeSet<String>,
    /// What each name in a `use` stands for.
    aliases: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// The paths in its code and in its private `use` lines.
    mentions: Vec<Path>,
}

/// A module, or something that it defines.
struct Target {
    module: Path,
    is_item: bool,
}

impl Modules {
    /// `use log::log` and globs lead back to themselves, so a search needs an end.
    const MAX_DEPTH: usize = 6;

    fn load(
        &mut self,
        at: Path,
        file: &str,
        items: &[Item],
        read: &impl Fn(&str) -> Option<String>,
    ) {
        let mut module = Module { file: file.into(), ..Module::default() };
        for item in items.iter().filter(|item| !is_for_tests(describe(item).1)) {
            let Item::Mod(child) = item else {
                module.items.extend(describe(item).0);
                module.visit_item(item);
                continue;
            };
            let path = [&at[..], &[child.ident.to_string()]].concat();
            if let Some((_, items)) = &child.content {
                self.load(path, file, items, read);
                continue;
            }
            let (file, text) = [".rs", "/mod.rs"]
                .map(|ending| path.join("/") + ending)
                .into_iter()
                .find_map(|file| read(&file).map(|text| (file, text)))
                .unwrap_or_else(|| panic!("the module {path:?} has no file"));
            self.load(path, &file, &parse(&file, &text), read);
        }
        self.0.insert(at, module);
    }

    /// `None` for what is outside the crate, or local to a function.
    fn resolve(&self, at: &Path, path: &[String], depth: usize) -> Option<Target> {
        let mut target = Target { module: at.clone(), is_item: false };
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                _ if target.is_item => break,
                "crate" => target.module.clear(),
                "super" => drop(target.module.pop()),
                "self" => {}
                _ => {
                    let is_last = index + 1 == path.len();
                    let found = self.look_up(&target.module, name, is_last, depth);
                    // A name that is neither defined nor imported there comes from a macro.
                    let is_generated =
                        index > 0 && !self.0[&target.module].aliases.contains_key(name);
                    let generated = Target { is_item: true, ..target };
                    target = found.or(is_generated.then_some(generated))?;
                }
            }
        }
        Some(target)
    }

    /// A function may share its name with a module, and is what the end of a path means then.
    fn look_up(&self, at: &Path, name: &str, is_last: bool, depth: usize) -> Option<Target> {
        let module = self.0.get(at).filter(|_| depth < Self::MAX_DEPTH)?;
        let child = [&at[..], &[name.to_owned()]].concat();
        let has_child = self.0.contains_key(&child);
        if has_child && !(is_last && module.items.contains(name)) {
            return Some(Target { module: child, is_item: false });
        }
        if module.items.contains(name) {
            return Some(Target { module: at.clone(), is_item: true });
        }
        if let Some(path) = module.aliases.get(name) {
            return self.resolve(at, path, depth + 1);
        }
        module.globs.iter().find_map(|glob| {
            let source = self.resolve(at, glob, depth + 1)?;
            self.look_up(&source.module, name, is_last, depth + 1)
        })
    }
}

impl Module {
    fn add_use(&mut self, mut path: Path, tree: &UseTree, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_private);
                }
                return;
            }
            UseTree::Glob(_) => {
                self.mentions.extend(is_private.then(|| path.clone()));
                return self.globs.push(path);
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let alias = alias.or_else(|| path.last().cloned()).expect("a name");
        self.mentions.extend(is_private.then(|| vec![alias.clone()]));
        self.aliases.insert(alias, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Path = path.segments.iter().map(|it| it.ident.to_string()).collect();
        // A lone word in lower case is most often a variable.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.mentions.push(segments);
        }
        visit::visit_path(self, path);
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// The name that an item defines, and its attributes.
fn describe(item: &Item) -> (Option<String>, &[Attribute]) {
    let (name, attributes) = match item {
        Item::Const(it) => (Some(&it.ident), &it.attrs),
        Item::Enum(it) => (Some(&it.ident), &it.attrs),
        Item::Fn(it) => (Some(&it.sig.ident), &it.attrs),
        Item::Impl(it) => (None, &it.attrs),
        Item::Macro(it) => (it.ident.as_ref(), &it.attrs),
        Item::Mod(it) => (None, &it.attrs),
        Item::Static(it) => (Some(&it.ident), &it.attrs),
        Item::Struct(it) => (Some(&it.ident), &it.attrs),
        Item::Trait(it) => (Some(&it.ident), &it.attrs),
        Item::Type(it) => (Some(&it.ident), &it.attrs),
        Item::Use(it) => (None, &it.attrs),
        _ => return (None, &[]),
    };
    (name.map(ToString::to_string), attributes)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
    })
}
