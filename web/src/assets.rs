//! The files of the pages in `ui/`, built into the program as they are.

/// One file of the pages.
pub(crate) struct Asset {
    /// The path at which the file is served.
    pub(crate) path: &'static str,
    pub(crate) media_type: &'static str,
    pub(crate) text: &'static str,
}

macro_rules! asset {
    ($name:literal, $media_type:literal) => {
        Asset {
            path: concat!("/ui/", $name),
            media_type: $media_type,
            text: include_str!(concat!("../ui/", $name)),
        }
    };
}

macro_rules! scripts {
    ($($name:literal)*) => {
        pub(crate) const ASSETS: &[Asset] = &[
            Asset { path: "/", ..asset!("index.html", "text/html; charset=utf-8") },
            asset!("style.css", "text/css; charset=utf-8"),
            asset!("icon.svg", "image/svg+xml"),
            $(asset!($name, "text/javascript; charset=utf-8"),)*
        ];
    };
}

scripts! {
    "api.js" "app.js" "charts.js" "dom.js" "endpoint.js" "form.js" "format.js" "graph.js"
    "inspector.js" "letters.js" "list.js" "nodes.js" "options.js" "pipeline.js" "placement.js"
    "recovery.js"
}
