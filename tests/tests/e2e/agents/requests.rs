//! What a provider receives of an agent's request.

use super::{MODEL, assert_in_order, file, scripted};

#[test]
fn the_provider_gets_an_agents_keys_in_the_agents_order() {
    let schema = r#"{"type":"object","properties":{"path":{},"old_string":{},"new_string":{}}}"#;
    let tool = format!(r#"{{"type":"function","function":{{"name":"edit","parameters":{schema}}}}}"#);
    let sent =
        format!(r#"{{"tools":[{tool}],"model":"small","messages":[{{"role":"user","content":"Hi"}}]}}"#);
    // A tool that is taken out moves nothing else, and a repeated key still goes only once.
    let noisy =
        sent.replacen('[', r#"[{"type":"web_search"},"#, 1).replace("\"role\"", r#""role":"x", "role""#);
    let (world, model) = scripted(|_| Vec::new());
    let ask = |body| format!("curl -sSf $OPENAI_BASE_URL/chat/completions -d '{body}'\n");
    world.run(&MODEL, &[ask(&sent), ask(&noisy)].concat()).exits(0);
    let received: Vec<_> = model.requests().into_iter().map(|seen| seen.text).collect();
    assert_eq!(received, [sent.as_str(); 2]);
}

#[test]
fn claude_codes_edit_tool_has_the_old_text_before_the_new() {
    let (world, model) = scripted(|_| Vec::new());
    world.skep(&["run", "Look around", "--runner", "claude"]).exits(0);
    let sent = model.requests().into_iter().find(|seen| seen.text.contains("old_string")).unwrap().text;
    assert_in_order(&sent, &[r#""name":"Edit""#, r#""old_string":"#, r#""new_string":"#]);
}

#[test]
fn opencode_speaks_responses_on_azure_and_to_a_newer_gpt_unless_it_is_told_not_to() {
    let (world, model) = scripted(|_| vec!["echo made > new".to_owned()]);
    model.think();
    for (provider, name, setting, path) in [
        ("azure", "my-deployment", "", "/v1/responses"),
        ("work", "gpt-6.2-sol", "", "/v1/responses"),
        ("azure", "my-deployment", "responses = false", "/v1/chat/completions"),
    ] {
        let table = format!("api = 'openai'\nurl = '{}/v1'\nkey_env = 'OPENAI_API_KEY'", model.url());
        world.configure(&format!("[providers.{provider}]\n{table}\n{setting}"));
        let name = format!("{provider}/{name}");
        let flags = ["run", "--json", "Work", "--runner", "opencode", "--model", &name, "--attempts", "1"];
        assert_eq!(file(&world, &world.skep(&flags).exits(0).json(), "new"), "made");
        assert_eq!(model.requests().pop().unwrap().path, path);
    }
}
