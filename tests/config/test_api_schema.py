from drf_spectacular.validation import validate_schema


def test_the_schema_is_valid_openapi_and_includes_publishing(api):
    schema = api.get("/api/schema/?format=json").json()
    validate_schema(schema)
    assert {"/api/publish/{topic}", "/api/events/", "/api/deliveries/"} <= schema["paths"].keys()
    assert schema["components"]["securitySchemes"].keys() == {"token", "cookieAuth"}
