//! What an approver sees of decimals, maps and cleared fields.

use super::*;
use crate::exact_types::{EDIT, Offers};

#[test]
fn what_a_write_erases_is_shown_prominently_on_the_page_and_in_the_terminal() {
    let Offers { project, target: _target, bot } = &Offers::new();
    let ann = project.person("ann", &[]);
    let server = project.permit_all().escalate_all().serve();
    let params = json!({ "price": 12.5, "labels": { "a": "<b>" }, "clear": ["ends"] });
    let id = server.agent(bot).propose(EDIT, params).assert_state("pending").id();

    let page = Browser::logged_in(&server, &ann).proposal(&id);
    page.shows("clear check this erases ends").shows("price 12.5").shows(r#"labels "a": "<b>""#);
    server.run(&ann, &["show", &id]).prints(r#"[risk] clear = ["ends"]"#);
}
