from enum import StrEnum


class Scope(StrEnum):
    """What a token may do. `admin` includes the other two, which do not include each other."""

    PUBLISH = "publish"
    READ = "read"
    ADMIN = "admin"


# What a logged-in user needs where a token needs the scope and no model's permission applies.
PERMISSIONS = {
    Scope.PUBLISH: "access.publish_messages",
    Scope.READ: "access.read_data",
    Scope.ADMIN: "access.change_rules",
}
