/* The Lua module relics.addons.net.sockets, which opens hubs and gives them their methods.
 * sockets.lua describes each call, and peers.c has the callbacks of libwebsockets. Input and output
 * are non-blocking and run on the caller's thread; only looking up a name can block. */
#include "hub.h"
#include "checks.h"

#define HUB "relics.addons.net.Hub"

enum {
    SPARE_SOCKETS = 64, /* For connections that have not finished their HTTP headers. */
    HANDSHAKE_SECONDS = 10,
    INBOX_PAUSE = 8 * 1024 * 1024 /* Servicing stops while the inbox is this large. */
};

int addon_open_sockets(lua_State *L);

static int push_failure(lua_State *L, const char *reason) {
    lua_pushnil(L);
    lua_pushstring(L, reason);
    return 2;
}

static int hub_close(lua_State *L) {
    net_hub *hub = net_check_object(L, 1, HUB);
    if (hub->context) {
        bool blocked = hub->secure && net_block_sigpipe();
        lws_context_destroy(hub->context);
        net_unblock_sigpipe(blocked);
        hub->context = NULL;
        hub->host = NULL;
    }
    for (size_t index = 0; index < hub->capacity; index++) {
        if (hub->peers[index].id) {
            net_peer_remove(hub, &hub->peers[index]);
        }
    }
    net_free(&hub->heap, &hub->origins);
    net_free(&hub->heap, &hub->inbox);
    hub->inbox_start = 0;
    return 0;
}

/* The option readers leave the field on the Lua stack, which keeps a string alive. */
static const char *text_option(lua_State *L, const char *name) {
    lua_getfield(L, 1, name);
    return lua_tostring(L, -1);
}

static lua_Integer integer_option(lua_State *L, const char *name) {
    lua_getfield(L, 1, name);
    return lua_tointeger(L, -1);
}

static bool flag_option(lua_State *L, const char *name) {
    lua_getfield(L, 1, name);
    return lua_toboolean(L, -1);
}

static void create_context(net_hub *hub, struct lws_context_creation_info *info) {
    /* The Lua side sends its own heartbeats, with limits that the user sets. */
    static const lws_retry_bo_t no_idle_checks = {0};
    info->user = hub;
    info->protocols = net_protocols;
    info->gid = info->uid = -1;
    info->alpn = "http/1.1";
    info->http_proxy_address = ""; /* Otherwise it obeys $http_proxy, even for 127.0.0.1. */
    info->pt_serv_buf_size = NET_PIECE;
    info->timeout_secs = HANDSHAKE_SECONDS;
    info->retry_and_idle_policy = &no_idle_checks;
    info->fd_limit_per_thread = (unsigned)hub->capacity + SPARE_SOCKETS;
    info->max_http_header_pool2 = info->fd_limit_per_thread;
    info->max_http_header_data2 = 16 * 1024; /* A browser sends the cookies of every local port. */
    info->options |= LWS_SERVER_OPTION_EXPLICIT_VHOSTS | LWS_SERVER_OPTION_VALIDATE_UTF8 |
                     LWS_SERVER_OPTION_FAIL_UPON_UNABLE_TO_BIND |
                     LWS_SERVER_OPTION_SKIP_SERVER_CANONICAL_NAME;
    lws_set_log_level(0, NULL);
    hub->context = net_create_context(info);
    /* OpenSSL initialises itself, so only the virtual host gets this option. Given to a context, it
     * would renumber the indices at which every other context keeps its TLS state, and that state
     * would be lost. */
    info->options |= hub->secure ? LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT : 0;
    hub->host = hub->context ? lws_create_vhost(hub->context, info) : NULL;
}

static int sockets_open(lua_State *L) {
    net_check_table(L, 1);
    const char *address = text_option(L, "address");
    struct lws_context_creation_info info = {0};
    info.port = address ? (int)integer_option(L, "port") : CONTEXT_PORT_NO_LISTEN;
    info.iface =
        address && strcmp(address, "0.0.0.0") != 0 && strcmp(address, "::") != 0 ? address : NULL;
    info.ssl_cert_filepath = text_option(L, "certificate");
    info.ssl_private_key_filepath = text_option(L, "key");
    info.ssl_private_key_password = ""; /* Otherwise OpenSSL asks for one on the terminal. */
    info.client_ssl_ca_filepath = text_option(L, "authority");
    info.options =
        address || info.client_ssl_ca_filepath ? LWS_SERVER_OPTION_DISABLE_OS_CA_CERTS : 0;
    bool ipv6 = address ? strchr(address, ':') != NULL : flag_option(L, "ipv6");
    info.options |= ipv6 ? 0 : LWS_SERVER_OPTION_DISABLE_IPV6;
#ifndef LWS_WITH_IPV6
    if (ipv6) {
        return push_failure(L, "this build of libwebsockets has no IPv6");
    }
#endif
    bool secure = flag_option(L, "secure"), http = flag_option(L, "http");
    size_t max_message = (size_t)integer_option(L, "maxMessage");
    size_t capacity = (size_t)integer_option(L, "maxPeers");
    net_expect(L, capacity > 0 && capacity <= UINT16_MAX, "a maxPeers from 1 to 65535");

    size_t size = sizeof(net_hub) + capacity * sizeof(net_peer);
    net_hub *hub = memset(lua_newuserdatauv(L, size, 0), 0, size);
    hub->heap = net_heap_of(L);
    hub->secure = secure;
    hub->serves_http = http;
    hub->max_message = max_message;
    hub->capacity = capacity;
    luaL_setmetatable(L, HUB);
    char problem[NET_REASON];
    if (address && !net_can_listen(address, info.port, problem)) {
        return push_failure(L, problem);
    }
    create_context(hub, &info);
    if (!hub->host) {
        return push_failure(
            L, secure ? "the TLS files are not a usable certificate and key in PEM form"
                      : "libwebsockets could not start");
    }
    return 1;
}

static int sockets_resolve(lua_State *L) {
    char text[NET_REASON];
    if (!net_resolve(net_check_text(L, 1, NULL), text)) {
        return push_failure(L, text);
    }
    lua_pushstring(L, text);
    return 1;
}

static int sockets_now(lua_State *L) {
    lua_pushnumber(L, net_now());
    return 1;
}

static net_hub *check_hub(lua_State *L) {
    return net_check_object(L, 1, HUB);
}

/* Returns the peer that the second argument names, or NULL if it has gone. */
static net_peer *check_peer(lua_State *L) {
    lua_Integer id = net_check_integer(L, 2);
    net_hub *hub = check_hub(L);
    net_peer *peer = &hub->peers[(lua_Unsigned)id % hub->capacity];
    return id && peer->id == id && !peer->killed ? peer : NULL;
}

static int hub_port(lua_State *L) {
    net_hub *hub = check_hub(L);
    lua_pushinteger(L, hub->host ? lws_get_vhost_listen_port(hub->host) : 0);
    return 1;
}

static int hub_allow(lua_State *L) {
    net_hub *hub = check_hub(L);
    const char *origin = net_check_text(L, 2, NULL);
    if (hub->context) {
        net_append(&hub->heap, &hub->origins, origin, strlen(origin) + 1);
    }
    return 0;
}

static int hub_dial(lua_State *L) {
    net_hub *hub = check_hub(L);
    struct lws_client_connect_info info = {
        .address = net_check_text(L, 2, NULL),
        .port = (int)net_check_size(L, 3, UINT16_MAX),
        .host = net_check_text(L, 4, NULL),
        .path = net_check_text(L, 5, NULL),
        .context = hub->context,
        .vhost = hub->host,
        .alpn = "http/1.1",
        .ssl_connection = LCCSCF_HTTP_NO_FOLLOW_REDIRECT | (hub->secure ? LCCSCF_USE_SSL : 0),
    };
    net_peer *peer = hub->host ? net_peer_add(hub, NULL) : NULL;
    if (!peer) {
        return 0;
    }
    lua_Integer id = peer->id;
    info.opaque_user_data = peer;
    bool blocked = hub->secure && net_block_sigpipe();
    peer->socket = lws_client_connect_via_info(&info);
    net_unblock_sigpipe(blocked);
    if (!peer->socket && peer->id) {
        net_peer_remove(hub, peer);
    }
    lua_pushinteger(L, id);
    return 1;
}

static void report_closes(net_hub *hub) {
    hub->has_unreported_closes = false;
    for (size_t index = 0; index < hub->capacity; index++) {
        if (hub->peers[index].id && !hub->peers[index].socket) {
            net_peer_remove(hub, &hub->peers[index]);
        }
    }
}

/* One call of lws_service() does about one read or write on each connection, and only a negative
 * timeout keeps it from sleeping. A call that runs no callback can still leave work for the next,
 * so the loop ends after two such calls in a row. */
static int hub_service(lua_State *L) {
    net_hub *hub = check_hub(L);
    net_expect(L, lua_type(L, 2) == LUA_TNUMBER, "seconds");
    double deadline = net_now() + lua_tonumber(L, 2);
    net_compact(&hub->heap, &hub->inbox, &hub->inbox_start);
    if (hub->has_unreported_closes && hub->context) {
        report_closes(hub);
    }
    bool blocked = hub->secure && net_block_sigpipe();
    for (int quiet = 0; hub->context && quiet < 2 && hub->inbox.size < INBOX_PAUSE;) {
        hub->active = false;
        lws_service(hub->context, -1);
        quiet = hub->active ? 0 : quiet + 1;
        if (net_now() > deadline) {
            break;
        }
    }
    net_unblock_sigpipe(blocked);
    return 0;
}

static int hub_next(lua_State *L) {
    static const char *const kinds[] = {"open", "text", "binary", "request", "close"};
    net_hub *hub = check_hub(L);
    if (hub->inbox_start == hub->inbox.size) {
        return 0;
    }
    net_event event;
    size_t start = hub->inbox_start, size = hub->inbox.size;
    memcpy(&event, hub->inbox.data + start, sizeof event);
    /* The bytes are pushed first. Any push can run a finalizer that closes the hub, but Lua copies
     * a string before it runs one. */
    lua_pushlstring(L, (const char *)hub->inbox.data + start + sizeof event, event.size);
    lua_pushinteger(L, event.code);
    lua_pushstring(L, kinds[event.kind]);
    lua_pushinteger(L, event.peer);
    lua_rotate(L, -4, 2);
    /* The event leaves the inbox last, so that it is not lost if memory runs out. The test fails if
     * a finalizer has changed the inbox. */
    if (hub->inbox_start == start && hub->inbox.size == size) {
        hub->inbox_start += sizeof event + event.size;
    }
    return 4;
}

static int hub_send(lua_State *L) {
    net_event message = {.kind = lua_toboolean(L, 4) ? NET_BINARY : NET_TEXT};
    const char *bytes = net_check_text(L, 3, &message.size);
    net_hub *hub = check_hub(L);
    net_peer *peer = check_peer(L);
    if (peer && !peer->closing) {
        net_append(&hub->heap, &peer->queue, &message, sizeof message);
        net_append(&hub->heap, &peer->queue, bytes, message.size);
        if (peer->queue.failed) {
            net_peer_kill(hub, peer, "out of memory");
        } else {
            lws_callback_on_writable(peer->socket);
        }
    }
    size_t queued = peer ? peer->queue.size - peer->queue_start - peer->written : 0;
    lua_pushinteger(L, (lua_Integer)queued);
    return 1;
}

static int hub_silence(lua_State *L) {
    const net_peer *peer = check_peer(L);
    lua_pushnumber(L, peer ? net_now() - peer->received_at : 0);
    return 1;
}

static int hub_ping(lua_State *L) {
    net_peer *peer = check_peer(L);
    if (peer && !peer->closing) {
        peer->ping_pending = true;
        lws_callback_on_writable(peer->socket);
    }
    return 0;
}

static int hub_finish(lua_State *L) {
    int code =
        lua_isnoneornil(L, 3) ? LWS_CLOSE_STATUS_NORMAL : (int)net_check_size(L, 3, UINT16_MAX);
    const char *reason = lua_isnoneornil(L, 4) ? "" : net_check_text(L, 4, NULL);
    net_peer *peer = check_peer(L);
    if (peer) {
        net_peer_close(peer, code, reason);
    }
    return 0;
}

static int hub_kill(lua_State *L) {
    const char *reason = net_check_text(L, 3, NULL);
    net_peer *peer = check_peer(L);
    if (peer) {
        net_peer_kill(check_hub(L), peer, reason);
    }
    return 0;
}

int addon_open_sockets(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"allow", hub_allow},     {"close", hub_close},     {"dial", hub_dial},
        {"finish", hub_finish},   {"kill", hub_kill},       {"next", hub_next},
        {"ping", hub_ping},       {"port", hub_port},       {"send", hub_send},
        {"service", hub_service}, {"silence", hub_silence}, {NULL, NULL},
    };
    static const luaL_Reg functions[] = {
        {"now", sockets_now},
        {"open", sockets_open},
        {"resolve", sockets_resolve},
        {NULL, NULL},
    };
    net_start_sockets();
    luaL_newmetatable(L, HUB);
    lua_pushcfunction(L, hub_close);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, functions);
    return 1;
}
