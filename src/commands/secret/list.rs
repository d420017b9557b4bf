//! `secret list`: what the project declares, and what state has retired.

use lodestate_engine::Retired;
use serde_json::json;

use super::declarations::Declarations;
use crate::{
    app::App,
    failure::Result,
    text::{self, Text},
};

struct Row {
    name: String,
    environment: Option<String>,
    source: String,
    is_retired: bool,
}

pub(super) async fn print(app: &App) -> Result<()> {
    let declarations = Declarations::read(app)?;
    let chosen = &declarations.chosen;
    let mut declared = declarations.all();
    declared.retain(|it| chosen.is_none() || it.environment.is_none() || it.environment == *chosen);
    let mut retired = retired(app).await;
    let mut rows = Vec::new();
    for secret in declared {
        let is_its =
            |it: &mut Retired| secret.generated && it.secret.as_ref() == Some(&secret.name);
        rows.push(Row {
            is_retired: retired.extract_if(.., is_its).count() > 0,
            name: secret.name,
            environment: secret.environment,
            source: secret.source,
        });
    }
    // Those of composites are named after their instances, and stand in no file of secrets.
    let loaded = app.load()?.project.into_iter().flat_map(|it| it.secrets);
    rows.extend(
        loaded
            .filter(|(name, _)| name.contains('/'))
            .map(|(name, _)| Row {
                is_retired: retired
                    .extract_if(.., |it| it.secret.as_ref() == Some(&name))
                    .count()
                    > 0,
                name,
                environment: None,
                source: "generated".to_owned(),
            }),
    );
    rows.extend(retired.into_iter().map(|value| Row {
        source: if value.secret.is_some() {
            "generated".to_owned()
        } else {
            value.description
        },
        name: value.secret.unwrap_or_else(|| value.instances.join(", ")),
        environment: chosen.clone(),
        is_retired: true,
    }));
    let describe = |row: &Row| json!({"name": row.name, "environment": row.environment, "source": row.source, "retired": row.is_retired});
    app.output
        .result(rows.iter().map(describe).collect(), || table(&rows));
    Ok(())
}

/// The declarations are worth listing with no cluster too.
async fn retired(app: &App) -> Vec<Retired> {
    let has_state = app
        .load()
        .is_ok_and(|it| it.project.is_some_and(|it| it.state.cluster.is_some()));
    let Some(session) = has_state.then(|| app.session(app.options()).ok()).flatten() else {
        return Vec::new();
    };
    session.retired_values().await.unwrap_or_else(|error| {
        let cause = error
            .located()
            .first()
            .map_or(error.to_string(), |it| it.diagnostic.message.clone());
        let words = format!("retired values are not listed, since state cannot be read: {cause}");
        app.output
            .say(Text::labelled(text::CYAN.bold(), "note", words));
        Vec::new()
    })
}

fn table(rows: &[Row]) -> Text {
    let mut text = Text::default();
    let width = text::widest(rows.iter().map(|row| &row.name));
    for row in rows {
        text.add(text::BOLD, format!("{:width$}  ", row.name))
            .add(text::PLAIN, &row.source);
        text.add(text::YELLOW, if row.is_retired { ", retired" } else { "" });
        let environment = row.environment.as_ref().map(|it| format!("  (in {it})"));
        text.line(text::DIM, environment.unwrap_or_default());
    }
    text
}
