/* A hub is one libwebsockets context: a listening port and its peers, or one outgoing connection.
 *
 * The library's callbacks never call Lua. They append events to the hub's inbox, which Lua reads
 * afterwards, and they write what Lua has queued for each peer. */
#ifndef NET_HUB_H
#define NET_HUB_H

#include "buffer.h"

#include <libwebsockets.h>

enum { NET_PIECE = 64 * 1024, NET_REASON = 120 };

typedef enum net_event_kind {
    NET_OPEN,
    NET_TEXT,
    NET_BINARY,
    NET_REQUEST,
    NET_CLOSE
} net_event_kind;

/* In the inbox, `size` bytes follow each event. */
typedef struct net_event {
    net_event_kind kind;
    int code;
    lua_Integer peer;
    size_t size;
} net_event;

typedef struct net_peer {
    lua_Integer id; /* zero while the slot is free */
    struct lws *socket;
    bool http;
    bool closing;      /* nothing more is read, and it ends once its queue is written */
    bool killed;       /* it ends without that */
    bool ping_pending; /* a ping is to be written */
    int code;          /* of the close, with `reason` */
    char reason[NET_REASON];
    double received_at;               /* when it last sent anything */
    int closing_checks, quiet_checks; /* that it has waited to close: in all, and since then */
    net_buffer incoming;              /* the message or request so far */
    size_t head_size;                 /* of a request, without its body */
    net_buffer queue;                 /* a net_event and its bytes for each message to write */
    size_t queue_start;               /* of the first that is not wholly written */
    size_t written;                   /* of that one's bytes */
} net_peer;

typedef struct net_hub {
    net_heap heap;
    struct lws_context *context;
    struct lws_vhost *host;
    bool secure;
    bool serves_http;           /* and refuses WebSockets; otherwise the reverse */
    bool active;                /* a callback has made progress */
    bool has_unreported_closes; /* there was no memory to report some */
    size_t max_message;
    net_buffer origins; /* those allowed, each ended by a zero */
    net_buffer inbox;
    size_t inbox_start;
    lua_Integer serial;
    unsigned char piece[LWS_PRE + NET_PIECE];
    size_t capacity;
    net_peer peers[];
} net_hub;

extern const struct lws_protocols net_protocols[];

/* Seconds on a clock that never goes back. */
double net_now(void);

/* Takes a free slot; NULL if there is none. */
net_peer *net_peer_add(net_hub *hub, struct lws *socket);

/* Reports the close and frees the slot. Without memory for that, the peer stays with no socket. */
void net_peer_remove(net_hub *hub, net_peer *peer);

/* Closes once the queue is written, or after a moment if the peer does not read it. */
void net_peer_close(net_peer *peer, int code, const char *reason);
void net_peer_kill(net_hub *hub, net_peer *peer, const char *reason);

#endif
