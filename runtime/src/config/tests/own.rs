//! The app's own settings.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::*;

fn read<T: DeserializeOwned>(yaml: &[&str], environment: &[(&str, &str)]) -> Result<T, String> {
    let reader = Setup { yaml, environment, ..Setup::default() }.reader().unwrap();
    read_own(&reader, "my-shop").map_err(|error| error.to_string())
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Shop {
    #[serde(alias = "taxPercent")]
    tax_percent: u8,
    code: String,
    is_open: bool,
    wait: Duration,
    note: Option<String>,
    size: Size,
    tags: Vec<String>,
    #[serde(default)]
    depots: Vec<Depot>,
}

#[derive(Debug, Deserialize, PartialEq)]
enum Size {
    VeryLarge,
    Exactly(u32),
}

#[derive(Debug, Deserialize, PartialEq)]
struct Depot {
    town: String,
    bays: Option<u32>,
}

const SHOP: &str = "
    myShop:
      tax-percent: '${TAX:19}'
      code: 007
      isOpen: yes
      wait: 90s
      note: ${NOTE:}
      size: very-large
      tags: ['a,b', ' c']
      depots: [{ town: Ulm, bays: 2 }, { town: Linz }]
    other: ${UNSET}";

#[test]
fn a_struct_takes_any_spelling_and_each_fields_own_type() {
    let depots = vec![
        Depot { town: "Ulm".into(), bays: Some(2) },
        Depot { town: "Linz".into(), bays: None },
    ];
    let expected = Shop {
        tax_percent: 19,
        code: "007".into(),
        is_open: true,
        wait: Duration::from_secs(90),
        note: None,
        size: Size::VeryLarge,
        tags: vec!["a,b".into(), " c".into()],
        depots,
    };
    assert_eq!(read(&[SHOP], &[]), Ok(expected));
}

#[test]
fn a_higher_source_replaces_a_value_and_a_whole_list() {
    let environment =
        [("MY_SHOP_TAX_PERCENT", "7"), ("MYSHOP_TAGS", "x, y"), ("MY_SHOP_SERVICE_PORT", "80")];
    let shop: Shop =
        read(&[SHOP, "my_shop: { 'depots[0].town': Graz, size.exactly: 3 }"], &environment)
            .unwrap();
    assert_eq!(
        (shop.tax_percent, shop.tags, shop.size),
        (7, vec!["x".into(), "y".into()], Size::Exactly(3))
    );
    assert_eq!(shop.depots, [Depot { town: "Graz".into(), bays: None }]);
    let shop: Shop = read(&[SHOP], &[("MYSHOP_DEPOTS_0_TOWN", "Bern")]).unwrap();
    assert_eq!(shop.depots, [Depot { town: "Bern".into(), bays: None }]);
}

#[test]
fn a_maps_keys_keep_their_spelling_and_their_dots() {
    let yaml = ["my-shop: { Big-Depot: { a.b: 1, '[/x/]': 2, '[/x]': 3 } }"];
    let maps: BTreeMap<String, BTreeMap<String, u8>> =
        read(&yaml, &[("MYSHOP_BIG_DEPOT_A_B", "9")]).unwrap();
    assert_eq!(json!(maps), json!({ "Big-Depot": { "a.b": 9, "/x/": 2, "/x": 3 } }));
    let yaml = ["my-shop: { a: [1, 007, true, 1.5], b.c: text }"];
    assert_eq!(read(&yaml, &[]), Ok(json!({ "a": [1, "007", true, 1.5], "b": { "c": "text" } })));
    assert_eq!(read::<Option<Shop>>(&["a: b"], &[]), Ok(None));
}

#[test]
fn a_fault_names_its_key_and_line() {
    for (yaml, parts) in [
        ("my-shop.tax-percent: 300", ["config_yaml:1: my-shop.tax-percent", "`300` is not"]),
        ("my-shop.code: ${CODE}", ["my-shop.code", "`CODE` is not set"]),
        ("my-shop.size: huge", ["my-shop.size", "VeryLarge"]),
        ("my-shop.depots: [{ bays: 1 }]", ["my-shop.depots.0", "missing field `town`"]),
        ("my-shop.depots: Ulm", ["my-shop.depots", "takes keys"]),
        ("my-shop.colour: red", ["my-shop.colour", "unknown field"]),
    ] {
        assert_has(&read::<Shop>(&[SHOP, yaml], &[]).unwrap_err(), &parts);
    }
}
