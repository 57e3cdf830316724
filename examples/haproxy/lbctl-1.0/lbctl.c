/* Sends one command to the balancer's admin socket, and prints the reply: lbctl 'show servers state' */

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: lbctl COMMAND\n", stderr);
        return 2;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "/run/balancer.sock"};
    int admin = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(admin, (struct sockaddr *)&address, sizeof address) || dprintf(admin, "%s\n", argv[1]) < 0) {
        perror(address.sun_path);
        return 1;
    }
    char reply[4096];
    ssize_t length;
    while ((length = read(admin, reply, sizeof reply)) > 0)
        fwrite(reply, 1, length, stdout);
    return length < 0;
}
