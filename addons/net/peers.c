/* The libwebsockets callback, which follows each connection from its handshake to its close. It
 * assembles whole messages and HTTP requests for the hub's inbox, and writes each peer's queue. It
 * never calls Lua. A handler that returns an int returns -1 to make the library close the
 * connection, and otherwise 0. */
#include "hub.h"

#include <stdio.h>

enum {
    LINGER_SECONDS = 5,         /* The time for a closing peer to read what is queued. */
    CHECK_MICROSECONDS = 20000, /* The interval between calls of waits_for_silence(). */
    QUIET_CHECKS = 3,           /* A peer is silent after this many calls with no data between. */
    MAX_CLOSING_CHECKS = 30,    /* After this many calls the connection is closed anyway. */
    HTTP_SECONDS = 30, /* The time for Lua to answer a request, and for the peer to read that. */
    HEADER_SIZE = 2048,
    WRITES_PER_CALLBACK = 64,
    CLOSE_ABNORMAL = 1006
};

double net_now(void) {
    return (double)lws_now_usecs() * 1e-6;
}

/* Appends a whole event to the inbox, or nothing if memory runs out. */
static bool post_event(net_hub *hub, const net_peer *peer, net_event_kind kind, int code,
                       const void *bytes, size_t size) {
    net_event event = {kind, code, peer->id, size};
    if (!net_reserve(&hub->heap, &hub->inbox, sizeof event + size)) {
        return false;
    }
    net_append(&hub->heap, &hub->inbox, &event, sizeof event);
    net_append(&hub->heap, &hub->inbox, bytes, size);
    return true;
}

/* Records why a connection closes. Only the first cause is kept and reported. */
static void set_close_cause(net_peer *peer, int code, const char *reason, size_t length) {
    if (!peer->code) {
        peer->code = code;
        snprintf(peer->reason, sizeof peer->reason, "%.*s", (int)length, reason);
    }
}

net_peer *net_peer_add(net_hub *hub, struct lws *socket) {
    for (size_t index = 0; index < hub->capacity; index++) {
        net_peer *peer = &hub->peers[index];
        if (!peer->id) {
            lua_Integer id = ++hub->serial * (lua_Integer)hub->capacity + (lua_Integer)index;
            *peer = (net_peer){.id = id, .socket = socket, .received_at = net_now()};
            if (socket) {
                lws_set_opaque_user_data(socket, peer);
            }
            return peer;
        }
    }
    return NULL;
}

void net_peer_remove(net_hub *hub, net_peer *peer) {
    static const char lost[] = "the connection was lost";
    set_close_cause(peer, CLOSE_ABNORMAL, lost, sizeof lost - 1);
    net_free(&hub->heap, &peer->incoming);
    net_free(&hub->heap, &peer->queue);
    peer->socket = NULL;
    peer->killed = true;
    if (peer->http ||
        post_event(hub, peer, NET_CLOSE, peer->code, peer->reason, strlen(peer->reason))) {
        peer->id = 0;
    } else {
        hub->has_unreported_closes = true;
    }
}

void net_peer_close(net_peer *peer, int code, const char *reason) {
    if (!peer->closing) {
        peer->closing = true;
        set_close_cause(peer, code, reason, strlen(reason));
        lws_set_timeout(peer->socket, PENDING_TIMEOUT_USER_OK,
                        peer->http ? HTTP_SECONDS : LINGER_SECONDS);
        lws_callback_on_writable(peer->socket);
    }
}

/* A peer that does not read never becomes writable, so only a timeout can end its connection. */
void net_peer_kill(net_hub *hub, net_peer *peer, const char *reason) {
    set_close_cause(peer, CLOSE_ABNORMAL, reason, strlen(reason));
    peer->closing = peer->killed = true;
    net_free(&hub->heap, &peer->queue);
    peer->queue_start = peer->written = 0;
    lws_set_timeout(peer->socket, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
}

/* Returns false if the header is too long. An absent header is copied as an empty string. */
/* Compares ASCII texts, whatever the locale. */
static bool equal_but_for_case(const char *a, const char *b) {
    for (; *a == *b || ((*a ^ *b) == 0x20 && (*a | 0x20) >= 'a' && (*a | 0x20) <= 'z'); a++, b++) {
        if (!*a) {
            return true;
        }
    }
    return false;
}

static bool copy_header(struct lws *socket, enum lws_token_indexes token, char *out) {
    out[0] = 0;
    return lws_hdr_copy(socket, out, HEADER_SIZE, token) >= 0;
}

/* Browsers send the origin of the page that connects. Other programs send none, and are allowed. */
static bool allows_origin(const net_hub *hub, struct lws *socket) {
    char origin[HEADER_SIZE];
    if (!copy_header(socket, WSI_TOKEN_ORIGIN, origin)) {
        return false;
    }
    for (size_t at = 0; at < hub->origins.size;) {
        const char *allowed = (const char *)hub->origins.data + at;
        if (!strcmp(allowed, "*") || equal_but_for_case(allowed, origin)) {
            return true;
        }
        at += strlen(allowed) + 1;
    }
    return !origin[0];
}

/* Answers with an HTTP error and closes. The library's own refusal would use HTTP/1.0 at this
 * point, which WebSocket clients cannot read. */
static int refuse(net_hub *hub, struct lws *socket, const char *status) {
    unsigned char *text = hub->piece + LWS_PRE;
    int size = snprintf((char *)text, NET_PIECE,
                        "HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", status);
    lws_write(socket, text, (size_t)size, LWS_WRITE_HTTP_HEADERS);
    return -1;
}

static int confirm_upgrade(net_hub *hub, struct lws *socket, const char *protocol) {
    if (!hub->serves_http && equal_but_for_case(protocol, "websocket") &&
        allows_origin(hub, socket)) {
        return 0;
    }
    return refuse(hub, socket, "403 Forbidden");
}

static void append_string(net_hub *hub, net_peer *peer, const char *string) {
    net_append(&hub->heap, &peer->incoming, string, strlen(string) + 1);
}

static void append_query_arguments(net_hub *hub, net_peer *peer) {
    char text[HEADER_SIZE];
    for (int i = 0;
         lws_hdr_copy_fragment(peer->socket, text, sizeof text, WSI_TOKEN_HTTP_URI_ARGS, i) > 0;
         i++) {
        append_string(hub, peer, text);
    }
}

/* Moves the contents of `incoming` into the inbox, as one event. */
static int post_incoming(net_hub *hub, net_peer *peer, net_event_kind kind, int code) {
    bool posted = !peer->incoming.failed &&
                  post_event(hub, peer, kind, code, peer->incoming.data, peer->incoming.size);
    net_clear(&peer->incoming);
    if (peer->incoming.capacity > NET_KEPT_BYTES) {
        net_free(&hub->heap, &peer->incoming);
    }
    return posted ? 0 : -1;
}

/* Posts NET_OPEN, adding the peer if it is incoming. The event's bytes are the peer's address and
 * the URL's query arguments, each ended by a zero. */
static int open_socket(net_hub *hub, net_peer *peer, struct lws *socket) {
    char address[64] = "";
    peer = peer ? peer : net_peer_add(hub, socket);
    if (!peer) {
        return -1;
    }
    peer->received_at = net_now();
    lws_get_peer_simple(socket, address, sizeof address);
    append_string(hub, peer, address);
    append_query_arguments(hub, peer);
    return post_incoming(hub, peer, NET_OPEN, 0);
}

static int receive(net_hub *hub, net_peer *peer, const void *bytes, size_t size) {
    peer->received_at = net_now();
    if (peer->closing) {
        peer->quiet_checks = 0;
        return 0;
    }
    size_t announced = lws_remaining_packet_payload(peer->socket);
    size_t bytes_left = hub->max_message - peer->incoming.size;
    if (size > bytes_left || announced > bytes_left - size) {
        char reason[NET_REASON];
        snprintf(reason, sizeof reason, "a message is limited to %zu bytes", hub->max_message);
        net_free(&hub->heap, &peer->incoming);
        net_peer_close(peer, LWS_CLOSE_STATUS_MESSAGE_TOO_LARGE, reason);
        return 0;
    }
    net_append(&hub->heap, &peer->incoming, bytes, size);
    if (announced || !lws_is_final_fragment(peer->socket)) {
        return 0;
    }
    return post_incoming(hub, peer, lws_frame_is_binary(peer->socket) ? NET_BINARY : NET_TEXT, 0);
}

/* The bytes of a NET_REQUEST are the method, path, three headers and query arguments, each ended by
 * a zero, and then the body. Its code is the offset of the body. */
static int begin_request(net_hub *hub, struct lws *socket, const char *path) {
    static const enum lws_token_indexes headers[] = {WSI_TOKEN_HOST, WSI_TOKEN_ORIGIN,
                                                     WSI_TOKEN_HTTP_AUTHORIZATION};
    char text[HEADER_SIZE];
    net_peer *peer = hub->serves_http ? net_peer_add(hub, socket) : NULL;
    if (!peer) {
        return refuse(hub, socket,
                      hub->serves_http ? "503 Service Unavailable" : "426 Upgrade Required");
    }
    peer->http = true;
    bool is_post = lws_hdr_total_length(socket, WSI_TOKEN_POST_URI) > 0;
    append_string(hub, peer,
                  is_post                                            ? "POST"
                  : lws_hdr_total_length(socket, WSI_TOKEN_GET_URI)  ? "GET"
                  : lws_hdr_total_length(socket, WSI_TOKEN_HEAD_URI) ? "HEAD"
                                                                     : "OTHER");
    append_string(hub, peer, path);
    for (size_t i = 0; i < sizeof headers / sizeof *headers; i++) {
        if (!copy_header(socket, headers[i], text)) {
            return -1;
        }
        append_string(hub, peer, text);
    }
    append_query_arguments(hub, peer);
    peer->head_size = peer->incoming.size;
    copy_header(socket, WSI_TOKEN_HTTP_CONTENT_LENGTH, text);
    if (is_post && text[strspn(text, "0")]) {
        return 0;
    }
    lws_set_timeout(socket, PENDING_TIMEOUT_USER_OK, HTTP_SECONDS);
    return post_incoming(hub, peer, NET_REQUEST, (int)peer->head_size);
}

/* Adds bytes to a request's body. `incoming` is empty once the request has been posted, and further
 * bytes are then ignored. */
static int continue_request(net_hub *hub, net_peer *peer, const void *bytes, size_t size) {
    if (peer->incoming.size && peer->incoming.size - peer->head_size + size > hub->max_message) {
        return refuse(hub, peer->socket, "413 Content Too Large");
    }
    net_append(&hub->heap, &peer->incoming, bytes, peer->incoming.size ? size : 0);
    return 0;
}

/* Writes the next piece of the first queued message. The piece is copied because the library needs
 * padding in front of it, and masks it in place. */
static bool write_piece(net_hub *hub, net_peer *peer) {
    net_event message;
    const unsigned char *start = peer->queue.data + peer->queue_start;
    memcpy(&message, start, sizeof message);
    size_t left = message.size - peer->written, size = left < NET_PIECE ? left : NET_PIECE;
    int mode = peer->http ? LWS_WRITE_HTTP
                          : lws_write_ws_flags(message.kind == NET_TEXT ? LWS_WRITE_TEXT
                                                                        : LWS_WRITE_BINARY,
                                               !peer->written, size == left);
    memcpy(hub->piece + LWS_PRE, start + sizeof message + peer->written, size);
    peer->written += size;
    if (size == left) {
        peer->queue_start += sizeof message + message.size;
        peer->written = 0;
    }
    return lws_write(peer->socket, hub->piece + LWS_PRE, size, (enum lws_write_protocol)mode) >= 0;
}

/* Whether to put off a close. Closing while the peer is still sending resets the connection, and
 * the peer never gets the reason. So a peer that has broken a limit gets time to stop sending. The
 * wait is counted in checks, not seconds, because time in which the hub was not serviced says
 * nothing about the peer. */
static bool waits_for_silence(net_peer *peer) {
    return (peer->code == LWS_CLOSE_STATUS_POLICY_VIOLATION ||
            peer->code == LWS_CLOSE_STATUS_MESSAGE_TOO_LARGE) &&
           peer->quiet_checks++ < QUIET_CHECKS && peer->closing_checks++ < MAX_CLOSING_CHECKS;
}

static int write_queue(net_hub *hub, net_peer *peer) {
    if (peer->killed) {
        return -1;
    }
    if (peer->ping_pending) {
        peer->ping_pending = false;
        lws_callback_on_writable(peer->socket);
        return lws_write(peer->socket, hub->piece + LWS_PRE, 0, LWS_WRITE_PING) < 0 ? -1 : 0;
    }
    if (peer->queue_start == peer->queue.size) {
        if (peer->closing && waits_for_silence(peer)) {
            lws_set_timer_usecs(peer->socket, CHECK_MICROSECONDS);
            return 0;
        }
        if (peer->closing && !peer->http) {
            lws_close_reason(peer->socket, (enum lws_close_status)peer->code,
                             (unsigned char *)peer->reason, strlen(peer->reason));
        }
        return peer->closing ? -1 : 0;
    }
    int writes_left = WRITES_PER_CALLBACK;
    do {
        if (!write_piece(hub, peer)) {
            return -1;
        }
    } while (--writes_left && !peer->written && peer->queue_start < peer->queue.size &&
             !lws_send_pipe_choked(peer->socket));
    net_compact(&hub->heap, &peer->queue, &peer->queue_start);
    if (peer->queue.size || peer->closing) {
        lws_callback_on_writable(peer->socket);
    }
    return 0;
}

static int on_peer_callback(net_hub *hub, net_peer *peer, struct lws *socket,
                            enum lws_callback_reasons reason, const unsigned char *in,
                            size_t size) {
    switch (reason) {
    case LWS_CALLBACK_RECEIVE:
    case LWS_CALLBACK_CLIENT_RECEIVE:
        return receive(hub, peer, in, size);
    case LWS_CALLBACK_RECEIVE_PONG:
    case LWS_CALLBACK_CLIENT_RECEIVE_PONG:
        peer->received_at = net_now();
        return 0;
    case LWS_CALLBACK_HTTP_BODY:
        return continue_request(hub, peer, in, size);
    case LWS_CALLBACK_HTTP_BODY_COMPLETION:
        return peer->incoming.size ? post_incoming(hub, peer, NET_REQUEST, (int)peer->head_size)
                                   : 0;
    case LWS_CALLBACK_SERVER_WRITEABLE:
    case LWS_CALLBACK_CLIENT_WRITEABLE:
    case LWS_CALLBACK_HTTP_WRITEABLE:
        return write_queue(hub, peer);
    case LWS_CALLBACK_TIMER:
        lws_callback_on_writable(socket);
        return 0;
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        if (size >= 2) {
            set_close_cause(peer, in[0] << 8 | in[1], (const char *)in + 2, size - 2);
        }
        return 0;
    case LWS_CALLBACK_OPENSSL_PERFORM_SERVER_CERT_VERIFICATION:
        if (!size) { /* `size` is OpenSSL's verdict; this only records the reason. */
            static const char untrusted[] = "the server's certificate is not trusted for its name";
            set_close_cause(peer, CLOSE_ABNORMAL, untrusted, sizeof untrusted - 1);
        }
        return 0;
    case LWS_CALLBACK_CLIENT_CONNECTION_ERROR:
        if (in) {
            set_close_cause(peer, CLOSE_ABNORMAL, (const char *)in, strlen((const char *)in));
        }
        /* fall through */
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_CLIENT_CLOSED:
    case LWS_CALLBACK_CLOSED_HTTP:
    case LWS_CALLBACK_WSI_DESTROY:
        lws_set_opaque_user_data(socket, NULL);
        net_peer_remove(hub, peer);
        return 0;
    default:
        return 0;
    }
}

static int on_callback(struct lws *socket, enum lws_callback_reasons reason, void *user, void *in,
                       size_t size) {
    (void)user;
    if (!socket || reason == LWS_CALLBACK_OPENSSL_LOAD_EXTRA_CLIENT_VERIFY_CERTS ||
        reason == LWS_CALLBACK_OPENSSL_LOAD_EXTRA_SERVER_VERIFY_CERTS ||
        reason == LWS_CALLBACK_GET_THREAD_ID) {
        return 0; /* These callbacks have no real connection. */
    }
    net_hub *hub = lws_context_user(lws_get_context(socket));
    hub->active = true;
    switch (reason) {
    case LWS_CALLBACK_PROTOCOL_INIT:
    case LWS_CALLBACK_PROTOCOL_DESTROY:
        return 0;
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return confirm_upgrade(hub, socket, in);
    case LWS_CALLBACK_HTTP:
        return lws_get_opaque_user_data(socket) ? -1 : begin_request(hub, socket, in);
    case LWS_CALLBACK_ESTABLISHED:
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
        return open_socket(hub, lws_get_opaque_user_data(socket), socket);
    default: {
        net_peer *peer = lws_get_opaque_user_data(socket);
        return peer && peer->id ? on_peer_callback(hub, peer, socket, reason, in, size) : 0;
    }
    }
}

/* The first entry gets HTTP requests, and WebSockets that name no subprotocol. */
const struct lws_protocols net_protocols[] = {
    {.name = "relics", .callback = on_callback, .rx_buffer_size = NET_PIECE},
    {0},
};
