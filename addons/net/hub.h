/* A hub is one libwebsockets context: a listening port and its peers, or one outgoing connection.
 *
 * The library's callbacks never call Lua. They append events to the hub's inbox, which Lua reads
 * afterwards, and they write what Lua has queued for each peer. */
#ifndef NET_HUB_H
#define NET_HUB_H

#include "buffer.h"

#include <libwebsockets.h>

enum {
    NET_PIECE = 64 * 1024, /* The most bytes in one read or write. */
    NET_REASON = 120       /* The size of a close reason, with its terminating zero. */
};

/* What an event reports. hub_next() in hub.c has the names in the same order. */
typedef enum net_event_kind {
    NET_OPEN,    /* A WebSocket has opened. */
    NET_TEXT,    /* A whole text message has arrived. */
    NET_BINARY,  /* A whole binary message has arrived. */
    NET_REQUEST, /* A whole HTTP request has arrived. */
    NET_CLOSE    /* A WebSocket has closed, or could not connect. */
} net_event_kind;

/* The header of an event in a hub's inbox, or of an outgoing message in a peer's queue. It may be
 * unaligned there, so it is copied in and out. */
typedef struct net_event {
    net_event_kind kind; /* For an outgoing message, NET_TEXT or NET_BINARY. */
    int code;            /* The close code, or the offset of a request's body; otherwise zero. */
    lua_Integer peer;    /* The id of the peer. An outgoing message leaves it zero. */
    size_t size;         /* How many bytes follow the header. */
} net_event;

/* One connection of a hub. */
typedef struct net_peer {
    /* Zero while this entry is free. An id is never reused, and modulo the hub's capacity it is
     * the entry's index. */
    lua_Integer id;
    struct lws *socket; /* The library's connection, or NULL once that has ended. */
    bool http;          /* The connection carries an HTTP request, not a WebSocket. */
    bool closing;       /* Incoming messages are dropped, and it closes once `queue` is written. */
    bool killed;        /* It closes without writing `queue`, and Lua can no longer find it. */
    bool ping_pending;  /* A ping is waiting to be written. */
    int code;           /* The close code, or zero until there is a cause to close. */
    char reason[NET_REASON]; /* The text that goes with `code`. */
    double received_at;      /* When the peer last sent anything, by net_now(). */
    /* How often the close has waited for the peer to stop sending: in all, and since its last data.
     * See waits_for_silence() in peers.c. */
    int closing_checks, quiet_checks;
    net_buffer incoming; /* What has arrived of the current message or request. */
    size_t head_size;    /* The bytes in `incoming` that come before a request's body. */
    net_buffer queue;    /* The messages to write, each a net_event and its bytes. */
    size_t queue_start;  /* The offset of the first message that is not wholly written. */
    size_t written;      /* How many bytes of that message have been written. */
} net_peer;

/* A hub. It is a Lua userdata, which also holds its peers. */
typedef struct net_hub {
    net_heap heap;               /* The allocator of all its buffers. */
    struct lws_context *context; /* The library's context, or NULL once the hub is closed. */
    struct lws_vhost *host;      /* The context's only virtual host, or NULL if there is none. */
    bool secure;                 /* Connections use TLS. */
    bool serves_http;            /* It accepts only HTTP requests; otherwise only WebSockets. */
    bool active;                 /* A callback has run since hub_service() last reset this. */
    bool has_unreported_closes;  /* There was no memory to post some peer's NET_CLOSE. */
    size_t max_message;          /* The most bytes in an incoming message or request body. */
    net_buffer origins;          /* The origins that may open WebSockets, each ended by a zero. */
    net_buffer inbox;            /* The events for Lua, each a net_event and its bytes. */
    size_t inbox_start;          /* The offset of the first event that Lua has not taken. */
    lua_Integer serial;          /* How many peers have ever been added; it makes ids unique. */
    /* Scratch space for one write, after the padding that the library needs. */
    unsigned char piece[LWS_PRE + NET_PIECE];
    size_t capacity;  /* The length of `peers`. */
    net_peer peers[]; /* The connections, and free entries. */
} net_hub;

/* system.c */

/* Makes the system's sockets usable. Only Windows needs that. */
void net_start_sockets(void);

/* Returns whether a port can be bound, and otherwise stores why not. The library gives no reason
 * when it fails to listen, so this tries with a socket of its own. */
bool net_can_listen(const char *address, int port, char problem[NET_REASON]);

/* Stores a name's IPv4 address, or else its IPv6 one; or returns false and stores why it has
 * neither. It can block. */
bool net_resolve(const char *name, char out[NET_REASON]);

/* As lws_create_context(), but it leaves the host program's action for SIGPIPE as it was. */
struct lws_context *net_create_context(const struct lws_context_creation_info *info);

/* OpenSSL writes without MSG_NOSIGNAL, and the handling of SIGPIPE belongs to the host program. So
 * the signal is blocked around the library's calls, and consumed if they raised it. The first call
 * returns whether it has blocked the signal, and the second takes that result. */
bool net_block_sigpipe(void);
void net_unblock_sigpipe(bool blocked);

/* peers.c */

/* The protocol list for libwebsockets, which names the callback of every connection. */
extern const struct lws_protocols net_protocols[];

/* Returns the seconds on the library's clock, which is monotonic except on Windows. */
double net_now(void);

/* Adds a peer with a new id, or returns NULL if the hub is full. `socket` is NULL for an outgoing
 * connection that has yet to be made. */
net_peer *net_peer_add(net_hub *hub, struct lws *socket);

/* Frees a peer whose connection has ended, and posts NET_CLOSE unless it carried HTTP. If there is
 * no memory for the event, the peer stays without a socket, and hub_service() tries again. */
void net_peer_remove(net_hub *hub, net_peer *peer);

/* Closes a connection once its queue is written, or after a timeout if the peer does not read. */
void net_peer_close(net_peer *peer, int code, const char *reason);

/* Discards a peer's queue, and has the library drop the connection without a closing handshake. */
void net_peer_kill(net_hub *hub, net_peer *peer, const char *reason);

#endif
