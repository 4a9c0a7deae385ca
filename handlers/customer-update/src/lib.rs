//! Changes a customer's contact details, through two statements that the operator wrote.
//!
//! It knows of no tenant. The host binds the agent's, so another tenant's customer looks like one
//! that does not exist.

use writgate_sdk::prelude::*;

handler!();

fn targets(params: Params) -> Result<Vec<String>> {
    if changes(&params).is_empty() {
        fail!("nothing-to-change", "Give at least one of `name`, `email`, `phone` and `address`");
    }
    Ok(vec![params.customer])
}

fn inspect(params: Params) -> Result<Facts> {
    let row = read(&params.customer)?;
    // The other fields are personal data that the audit log has no need of.
    let present = |column, new: &Option<_>| if new.is_some() { row.text(column) } else { Ok(None) };
    Ok(Facts {
        name: present("name", &params.name)?,
        email: present("email", &params.email)?,
        phone: present("phone", &params.phone)?,
        address: present("address", &params.address)?,
    })
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let changes = changes(&params);
    let columns: Vec<_> = changes.iter().map(|(column, _)| *column).collect();
    let Params { customer, name, email, phone, address } = params;
    let before = json!({ "name": facts.name, "email": facts.email, "phone": facts.phone, "address": facts.address });
    let mut restored = json!({ "customer": customer });
    columns.iter().for_each(|column| restored[column] = before[column].clone());
    let plan = Plan::new(format!("Change the {} of customer {customer}", columns.join(", ")))
        .target(&customer)
        .write(Statement::new(
            "update_customer",
            [
                ("customer", customer.into()),
                ("name", name.into()),
                ("email", email.into()),
                ("phone", phone.into()),
                ("address", address.into()),
            ],
        ));
    let plan = match columns.iter().find(|column| before[column].is_null()) {
        Some(column) => {
            plan.no_undo(&format!("The customer has no {column} now, and this action erases none"))
        }
        None => plan.undo(&Reversal::new(restored)),
    };
    Ok(changes.into_iter().fold(plan, |plan, (column, new)| plan.expect(column, equals(new))))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    // A row that has gone since is not one whose fields are empty.
    let row = read(&params.customer)?;
    let value = |(column, _)| Ok((column, row.text(column)?.into()));
    Ok(observed(changes(&params).into_iter().map(value).collect::<Result<Vec<_>>>()?))
}

fn read(customer: &str) -> Result<Row> {
    let mut rows = query("get_customer", [("customer", customer.into())])?;
    if rows.len() > 1 {
        fail!("customer-ambiguous", "The statement get_customer found several rows for {customer}");
    }
    rows.pop().ok_or_else(|| failure!("customer-not-found", "There is no customer {customer}"))
}

/// The columns that the proposal sets, with their new values.
fn changes(Params { name, email, phone, address, .. }: &Params) -> Vec<(&'static str, String)> {
    let all = [("name", name), ("email", email), ("phone", phone), ("address", address)];
    all.into_iter().filter_map(|(column, new)| Some((column, new.clone()?))).collect()
}
