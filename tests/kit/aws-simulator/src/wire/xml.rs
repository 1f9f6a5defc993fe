//! A writer for the little XML that the query protocols need.

pub(crate) struct Xml(String);

impl Xml {
    pub fn document(
        root: &str,
        namespace: Option<&str>,
        content: impl FnOnce(&mut Self),
    ) -> String {
        let namespace = namespace.map(|uri| format!(" xmlns=\"{uri}\"")).unwrap_or_default();
        let mut xml =
            Self(format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{namespace}>"));
        content(&mut xml);
        xml.0.extend(["</", root, ">"]);
        xml.0
    }

    pub fn element(&mut self, name: &str, content: impl FnOnce(&mut Self)) -> &mut Self {
        self.0.extend(["<", name, ">"]);
        content(self);
        self.0.extend(["</", name, ">"]);
        self
    }

    pub fn text(&mut self, name: &str, value: impl ToString) -> &mut Self {
        let mut text = value.to_string();
        if text.bytes().any(|byte| matches!(byte, b'&' | b'<' | b'>' | b'\r')) {
            text = text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('\r', "&#xD;");
        }
        self.element(name, |xml| xml.0.push_str(&text))
    }

    pub fn optional(&mut self, name: &str, value: Option<impl ToString>) -> &mut Self {
        match value {
            Some(value) => self.text(name, value),
            None => self,
        }
    }

    /// A list as EC2 writes it, with each member in an `item`.
    pub fn items<T>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.element(name, |xml| {
            for item in items {
                xml.element("item", |xml| write(xml, item));
            }
        })
    }
}
