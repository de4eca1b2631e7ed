//! The pages, built into the program.

macro_rules! scripts {
    ($($name:literal)*) => {
        /// Each file's path, media type and text.
        pub(crate) const FILES: &[(&str, &str, &str)] = &[
            ("/", "text/html; charset=utf-8", include_str!("../ui/index.html")),
            ("/ui/style.css", "text/css; charset=utf-8", include_str!("../ui/style.css")),
            ("/ui/icon.svg", "image/svg+xml", include_str!("../ui/icon.svg")),
            $((concat!("/ui/", $name), "text/javascript; charset=utf-8", include_str!(concat!("../ui/", $name))),)*
        ];
    };
}

scripts! {
    "api.js" "app.js" "charts.js" "dom.js" "form.js" "format.js" "graph.js" "inspector.js"
    "letters.js" "list.js" "nodes.js" "pipeline.js" "placement.js" "recovery.js"
}
