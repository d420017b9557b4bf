//! Entities that are made of placeholders, for when there is no cluster to read real ones from.

use lodestate_model::{
    Context, Result,
    network::{Endpoint, L4Endpoint, L7Endpoint},
    offers::{self, tagged},
    unknown,
};
use serde_json::{Value, json};

use crate::{
    AccessPoint, Certificate, Cluster, ConfigMap, Gateway, ImageRegistry, Namespace,
    PostgresqlConnection, Repository, Resource, Secret, Service, ValkeyConnection,
};

/// One of each type that can have one, by its type id. They are as if `project` had offered them.
pub(super) fn all(cx: &mut Context<'_>, cluster: &Cluster, project: &str) -> Result<Value> {
    let name = unknown::NAME;
    let port = cx.later_port();
    let address = cx.later_address();
    let text = cx.later_text();
    let endpoint = |text: String| text.parse::<Endpoint>().map(|it| json!(it));
    let socket = endpoint(format!("{address}:{port}"))?;
    let object = |api_version: &str, kind: &str, fields: Value| {
        let namespace = Some(name).filter(|_| kind != "Namespace");
        let mut entity = json!(Resource::new(cluster, api_version, kind, namespace, name));
        crate::merge(&mut entity, fields);
        entity
    };
    let gateway = object(
        "gateway.networking.k8s.io/v1",
        "Gateway",
        json!({
            "k8sCluster": cluster, "endpoints": [endpoint(address.to_string())?], "httpListener": "http",
            "http": {"port": 80}, "https": {"port": 443}, "ports": [], "fixedPorts": false,
            "features": {"seesClients": true}, "implRef": {"name": "gateway-api"},
        }),
    );
    let secret = object("v1", "Secret", json!({}));
    let certificate = object(
        "v1",
        "Secret",
        json!({"dnsNames": [], "secret": secret, "k8sCluster": cluster}),
    );
    let login = |database: Value| {
        json!({
            "host": name, "port": port, "user": name, "password": text, "database": database, "url": text,
            "endpoints": [socket], "image": name,
        })
    };
    let point = json!({
        "gateway": gateway, "tlsIssuers": [], "certificates": [certificate], "dnsProviders": [],
        "proxied": false, "endpoints": gateway["endpoints"], "offered": {"project": project, "isMock": true},
    });
    let service = json!({
        "host": name, "port": port, "selector": {name: name}, "endpoints": [socket],
        "ports": [{"port": port, "protocol": "tcp", "targetPort": port}],
    });
    let repository = json!({"location": name, "credentials": {"RESTIC_PASSWORD": text}, "image": name, "retention": []});
    let all = [
        tagged::<AccessPoint>(point),
        tagged::<Certificate>(certificate),
        tagged::<Cluster>(json!(cluster)),
        tagged::<ConfigMap>(object("v1", "ConfigMap", json!({}))),
        tagged::<Endpoint>(endpoint(address.to_string())?),
        tagged::<Gateway>(gateway),
        tagged::<ImageRegistry>(json!({"host": name, "username": name, "password": text})),
        tagged::<L4Endpoint>(socket.clone()),
        tagged::<L7Endpoint>(endpoint(format!("http://{address}:{port}"))?),
        tagged::<Namespace>(object("v1", "Namespace", json!({}))),
        tagged::<PostgresqlConnection>(login(name.into())),
        tagged::<Repository>(repository),
        tagged::<Secret>(secret),
        tagged::<Service>(object("v1", "Service", service)),
        tagged::<ValkeyConnection>(login(port.into())),
    ];
    let by_id = |mock| Some((offers::entity_of(&mock)?.id, mock));
    Ok(all.into_iter().filter_map(by_id).collect())
}
