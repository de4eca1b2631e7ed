//! What a user does and sees beyond clicking and reading: the screen, the keyboard and the focus.

use super::*;

pub(super) const TAB: &str = "\u{e004}";

pub(super) const FULL_TOKEN: &str = "a-token-that-changes";
pub(super) const READ_TOKEN: &str = "a-token-that-only-looks";

/// A server that wants one of the two tokens.
pub(super) fn guarded_server() -> Served {
    let scratch = Scratch::new();
    scratch.write("full", FULL_TOKEN);
    scratch.write("read", READ_TOKEN);
    let mut served = Served::with(scratch, "--token-file full --read-token-file read");
    served.token = FULL_TOKEN.into();
    served
}

impl Browser {
    pub(super) fn on_laptop() -> Self {
        Self::with_screen(1280, 800)
    }

    pub(super) fn on_phone() -> Self {
        Self::with_screen(360, 740)
    }

    /// A window cannot be made as narrow as a phone, so the screen is emulated.
    fn with_screen(width: u32, height: u32) -> Self {
        let browser = Self::start();
        let command = json!({
            "cmd": "Emulation.setDeviceMetricsOverride",
            "params": { "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false },
        });
        browser.post("/goog/cdp/execute", command).unwrap();
        browser
    }

    /// Opens the page whose address ends in `#/` and `path`.
    pub(super) fn visit(&self, served: &Served, path: &str) {
        self.open(&format!("{}/#/{path}", served.url));
    }

    pub(super) fn sign_in(&self, token: &str) {
        self.write("input[type=password]", &format!("{token}{ENTER}"));
    }

    /// Presses keys one after the other, wherever the focus is.
    pub(super) fn press(&self, keys: &str) {
        let strokes: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.post("/actions", json!({ "actions": [keyboard] }))
            .unwrap();
    }

    /// Presses Tab until the focus is on an element that fits, which must then be in view.
    #[track_caller]
    pub(super) fn tab_to(&self, selector: &str) {
        self.await_element(selector);
        for _ in 0..100 {
            if self.has_focus(selector) {
                return self.assert_in_view(":focus");
            }
            self.press(TAB);
        }
        panic!("Tab does not reach {selector}");
    }

    pub(super) fn has_focus(&self, selector: &str) -> bool {
        let selector = json!(selector);
        self.evaluate(&format!("document.activeElement.matches({selector})")) == true
    }

    #[track_caller]
    pub(super) fn await_focus(&self, selector: &str) {
        wait_until(&format!("{selector} has the focus"), || {
            self.has_focus(selector)
        });
    }

    #[track_caller]
    pub(super) fn await_true(&self, expression: &str) {
        wait_until(expression, || self.evaluate(expression) == true);
    }

    #[track_caller]
    pub(super) fn await_element(&self, selector: &str) {
        wait_until(&format!("{selector} is shown"), || {
            self.property(selector, "checkVisibility()") == true
        });
    }

    pub(super) fn count(&self, selector: &str) -> Value {
        let selector = json!(selector);
        self.evaluate(&format!("document.querySelectorAll({selector}).length"))
    }

    /// Whether an element can be seen without scrolling: neither off screen nor cut off by a frame.
    pub(super) fn is_in_view(&self, selector: &str) -> bool {
        let selector = json!(selector);
        let share = self.evaluate(&format!(
            "new Promise(answer => new IntersectionObserver(([seen]) => \
             answer(seen.intersectionRatio)).observe(document.querySelector({selector})))"
        ));
        share.as_f64().unwrap() > 0.97
    }

    #[track_caller]
    pub(super) fn assert_in_view(&self, selector: &str) {
        assert!(self.is_in_view(selector), "{selector} is out of view");
    }

    #[track_caller]
    pub(super) fn assert_no_sideways_scrolling(&self) {
        let excess = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(self.evaluate(excess), 0);
    }

    /// Clicks twice before the page can hear from the server.
    pub(super) fn double_click(&self, selector: &str) {
        self.await_element(selector);
        let selector = json!(selector);
        self.evaluate(&format!(
            "[1, 2].forEach(() => document.querySelector({selector}).click())"
        ));
    }
}
